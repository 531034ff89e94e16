"""From a slowdown to its phase, its lines, its cure and a short program that shows it."""
