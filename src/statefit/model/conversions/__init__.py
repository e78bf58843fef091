"""The same model in other forms, and as objects of other libraries."""
