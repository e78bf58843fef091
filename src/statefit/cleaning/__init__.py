"""What is wrong with a record, and how it is mended. `fit` and `inspect` share it."""
