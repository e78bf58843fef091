"""Process models: per output and input a gain, a few lags, zeros and a dead time."""
