"""Routine logs: which stretches show the plant, the controller that ran, and the troubles of valves and historians."""
