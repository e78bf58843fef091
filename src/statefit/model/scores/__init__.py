"""How well a model explains a record."""
