"""Model predictive control, on the observer and the steady targets of `multivariable`."""
