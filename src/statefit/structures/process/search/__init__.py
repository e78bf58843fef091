"""How the form of a process model is found, with no start given."""
