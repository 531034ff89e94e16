"""Measures the points of an axis, and derives curves and steps from their records."""
