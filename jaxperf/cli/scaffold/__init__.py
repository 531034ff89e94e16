"""The files of a new project. Its workflows are this repository's own, with other settings."""
