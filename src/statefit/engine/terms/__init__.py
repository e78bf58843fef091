"""The terms that a hypothesis is made of, one to a file. `kinds.py` lists those that the search may add."""
