"""The stored format of results, and the history derived from it."""
