"""Curves as terms. Most have no columns of their own, but change the input of a path."""
