"""Linear algebra, the Kalman filter, and the compiled loops."""
