"""A model run beside a record: predictions and Kalman estimates."""
