"""What else runs on this process's behalf."""

import os
from contextlib import suppress
from pathlib import Path


def has_children() -> bool:
    """Whether it has child processes, or has had any that worked for long enough to be noticed."""
    with suppress(OSError):  # A thread may have ended.
        if any(path.read_bytes() for path in Path("/proc/self/task").glob("*/children")):
            return True
    times = os.times()
    return times.children_user + times.children_system > 0.05
