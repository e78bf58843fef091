"""A record of any length as one small triangle, and the long regression that follows from it."""
