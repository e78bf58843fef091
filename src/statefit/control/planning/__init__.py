"""The parts of `plan`: what a test can learn, what is worth learning, and the search for the best test."""
