"""Fitting the free form for simulation."""
