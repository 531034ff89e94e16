"""Watches an untimed run of the user's program. Its hooks slow a process for good, so no timed one gets them."""
