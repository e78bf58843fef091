"""The time axis: finding the stamps, reading them, and putting rows on an even grid."""
