"""Logs and frames in, as Data."""
