"""A record as users give it and as a fit holds it, a fit's options, and what a fit says about it."""
