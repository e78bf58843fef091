"""Static curves around a linear plant: valves, sensors, losses and friction."""
