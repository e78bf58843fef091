"""The search for the order, the dead time and the simplest form."""
