"""Takes a benchmark apart for `explain` and `reduce`."""
