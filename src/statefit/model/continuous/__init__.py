"""A model in continuous time: its responses, error bars, sampling and file."""
