"""Controllers designed on a model."""
