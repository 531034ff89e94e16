"""Runs trials: workers, rounds, stopping rules and verdicts."""
