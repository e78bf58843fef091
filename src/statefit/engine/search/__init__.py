"""The stepwise search for the best hypothesis."""
