"""Times calls, waits for the work that they leave running, and looks at their results."""
