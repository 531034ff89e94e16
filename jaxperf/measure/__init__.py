"""Driving workers: rounds, paired comparisons and sweeps."""
