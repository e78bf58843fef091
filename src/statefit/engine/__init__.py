"""One output as a sum of terms under a noise model: its estimate, its tests, and the search for its form."""
