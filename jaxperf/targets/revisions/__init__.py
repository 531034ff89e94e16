"""A revision of the user's own repository as a side: its files, its pins and its package."""
