"""What moves an output besides the inputs, as parts that any structure can have."""
