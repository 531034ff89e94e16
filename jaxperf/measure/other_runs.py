"""Tells runs that share a machine about each other."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from jaxperf.files import cache_dir, is_locked, locked
from jaxperf.progress import log

_SECONDS_BETWEEN_LOOKS = 1.0


def _others(own_name: str) -> list[str]:
    running = []
    for path in (cache_dir() / "running").glob("*.lock"):
        if path.name != own_name:
            if is_locked(path):
                running.append(path.name.partition("-")[0])
            else:
                path.unlink(missing_ok=True)
    return running


@contextmanager
def warning_of_other_runs() -> Iterator[None]:
    """Warn once if another jaxperf measures at any time while this one does."""
    own = cache_dir() / "running" / f"{os.getpid()}-{uuid.uuid4().hex}.lock"
    done = threading.Event()

    def watch() -> None:
        while not (others := _others(own.name)):
            if done.wait(_SECONDS_BETWEEN_LOOKS):
                return
        log.warning(
            f"Another jaxperf run (process {', '.join(others)}) is measuring on this machine. The runs disturb "
            "each other's timing; run one at a time for sharper verdicts."
        )

    # Locked before it gets its name, so that nobody takes it for a dead run's.
    with locked(draft := own.with_suffix(".draft")):
        draft.rename(own)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            own.unlink(missing_ok=True)
