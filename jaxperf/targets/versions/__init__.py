"""The release catalogue, version spellings and commits of JAX."""
