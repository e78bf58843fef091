"""Trends and cycles of any length, with their harmonics, steady or slowly changing."""
