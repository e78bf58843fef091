"""The forms that a plant may have: from parameters to a model."""
