"""Measured frequency responses: reading them, and fitting a model in continuous time."""
