"""Gains, lags and dead times: a plant as process engineers describe it."""
