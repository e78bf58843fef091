"""The record as it is fitted, and the way back to the user's channels."""
