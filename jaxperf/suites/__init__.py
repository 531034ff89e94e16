"""From the path after --suite to the benchmarks that will run."""
