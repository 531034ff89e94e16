"""Finding a Python, and building and caching an environment for each target."""
