"""What is settled before refinement: dead time, and starts for slow sensors, slow modes and many channels."""
