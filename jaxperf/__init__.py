"""A performance regression tracker for JAX."""
