"""Grey-box models: the constants and the noise of linear equations that the user gives."""
