"""Finds where along an axis a change came in, and which candidates are worth a verdict."""
