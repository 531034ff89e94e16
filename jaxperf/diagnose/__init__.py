"""From a slowdown to its release, its commit and its cause."""
