"""Controllers of all the outputs at once: LQG, and what it shares with MPC.

Each sample, the `observer` updates the state and the disturbances, `targets` finds the best steady state within the
limits, and a law moves towards it: the state feedback of `lqr` in `lqg`, or a quadratic program in `predictive`.
"""
