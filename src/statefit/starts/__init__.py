"""First guesses, found without iteration."""
