"""Loops over time, compiled by Numba. They load on first use."""
