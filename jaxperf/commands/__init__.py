"""The planners behind the measuring commands. Each emits trials, and reads their records."""
