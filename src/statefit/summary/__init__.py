"""A record of any length as one small triangle, and the high-order ARX model that follows from it."""
