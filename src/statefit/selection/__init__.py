"""The field of candidates, the choice among them, and what the data cannot tell."""
