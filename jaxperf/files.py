"""Files that survive a kill, and the cache folder that holds ours."""

import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    chosen = os.environ.get("JAXPERF_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("jaxperf")


def digest(value: object) -> str:
    """A short name for any JSON value, the same on every machine."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_state(path: str) -> str:
    """Return a text that changes whenever the file is written or replaced, without reading it."""
    with suppress(OSError):
        found = os.stat(path)
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return ""


def remove_tree(path: str) -> None:
    """Remove a folder of ours, even where a program or an overlay has closed parts of it."""
    for parent, folders, _ in os.walk(path):
        for folder in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(folder):
                with suppress(OSError):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # A failed write does not say which disk is full.
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, shared: bool = False, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold a lock that the system frees if this process dies. `on_wait` may raise to give up."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    # On NFS a shared lock needs a file that is open for reading, and an exclusive one for writing.
    with path.open("a+") as stream:
        try:
            fcntl.flock(stream, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if on_wait:
                on_wait()
            fcntl.flock(stream, mode)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
