"""Watches one run of a benchmark, and notes where its time goes and what it asks of JAX, line by line."""
