"""Programs in plain JAX, and how to write and shrink them. Nothing here imports JAX."""
