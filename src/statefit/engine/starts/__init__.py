"""First guesses of a path, which take no refinement."""
