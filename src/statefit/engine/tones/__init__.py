"""Finding tones, and cycles with their harmonics."""
