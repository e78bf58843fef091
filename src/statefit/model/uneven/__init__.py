"""Filters and scores in continuous time, at each row's own stamp."""
