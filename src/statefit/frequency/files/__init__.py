"""Frequency responses in files."""
