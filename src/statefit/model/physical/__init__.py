"""Models that come from equations: the text, its constants, and what a fit says of them."""
