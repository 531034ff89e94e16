"""From readings to verdicts. Nothing here has a clock, a file or a process."""
