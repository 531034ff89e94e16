"""The shared store of environments. An entry counts only once its manifest, written last, is there."""

import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from jaxperf.errors import JaxperfError
from jaxperf.files import cache_dir, locked, write_atomically
from jaxperf.progress import log

DEFAULT_CAP = "40GB"
_MANIFEST = "jaxperf-environment.json"
_held = WeakKeyDictionary[ExitStack, set[Path]]()
"""The entries that were found whole under each set of leases. Checking one again would read all its folders."""


@dataclass(frozen=True)
class CacheEntry:
    path: Path
    label: str
    size: int
    last_used: float


class _InUse(Exception):
    pass


def _give_up() -> None:
    raise _InUse


def _folder(key: str) -> Path:
    return cache_dir() / "environments" / key


def _lock_file(key: str, purpose: str) -> Path:
    return cache_dir() / "locks" / f"{key}.{purpose}"


def parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT]?)I?B?\s*", text.upper())
    if not match:
        raise JaxperfError(f"{text!r} is not a size. Write one like 500MB or 20GB.")
    # Whoever writes 45 means gigabytes or megabytes. Read as bytes, it would empty the cache.
    if text.strip() == match[1] and 0 < float(match[1]) < 1000:
        raise JaxperfError(f"The size {text!r} has no unit. Write one like {match[1]}GB.")
    return int(float(match[1]) * 1000 ** " KMGT".index(match[2] or " "))


def size_cap() -> int:
    return parse_size(os.environ.get("JAXPERF_CACHE_SIZE") or DEFAULT_CAP)


def _size(folder: str | Path, skip: tuple[str, ...] = ()) -> int:
    with os.scandir(folder) as items:
        return sum(
            _size(item.path, skip)
            if item.is_dir(follow_symlinks=False)
            else item.stat(follow_symlinks=False).st_size
            for item in items
            if item.name not in skip
        )


def _installed_size(folder: Path) -> int:
    """The total size of an environment's files, which changes when one is lost, cut short or added."""
    return _size(folder, skip=("__pycache__", _MANIFEST, ".DS_Store"))


def _is_whole(folder: Path) -> bool:
    try:
        expected: int = json.loads((folder / _MANIFEST).read_bytes())["installed_size"]
        python = folder / "bin/python"
        return expected == _installed_size(folder) and (python.exists() or not python.is_symlink())
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _remove(folder: Path) -> None:
    (folder / _MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def contains(key: str) -> bool:
    return (_folder(key) / _MANIFEST).exists()


def acquire(key: str, label: str, build: Callable[[Path], None], leases: ExitStack) -> Path:
    """The entry's folder, built if need be, and safe from eviction until `leases` closes."""
    folder = _folder(key)
    if folder in (held := _held.setdefault(leases, set())):
        return folder
    leases.enter_context(locked(_lock_file(key, "use"), shared=True))
    leases.callback(held.clear)
    with locked(
        _lock_file(key, "build"), on_wait=lambda: log.info(f"Waiting for another run to build {label}")
    ):
        if _is_whole(folder):
            (folder / _MANIFEST).touch()
            held.add(folder)
            return folder
        cap = size_cap()
        log.info(
            f"Rebuilding {label}: its files were damaged or changed" if contains(key) else f"Building {label}"
        )
        _remove(folder)
        folder.mkdir(parents=True)
        try:
            # Built in place, because a virtual environment cannot be moved.
            build(folder)
            manifest = {"label": label, "size": _size(folder), "installed_size": _installed_size(folder)}
            write_atomically(folder / _MANIFEST, json.dumps(manifest))
        except BaseException:
            _remove(folder)
            raise
    for evicted in prune(cap):
        log.info(f"Evicted {evicted.label} to stay within JAXPERF_CACHE_SIZE")
    return folder


def entries() -> list[CacheEntry]:
    """What jaxperf made in the cache, least recently used first. Unfinished builds lead."""
    found = []
    for folder in (cache_dir() / "environments").glob("*"):
        # The lock file is older than any folder of ours, so it tells ours from a stranger's.
        if folder.is_symlink() or not _lock_file(folder.name, "build").exists():
            continue
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            found.append(
                CacheEntry(folder, manifest["label"], manifest["size"], (folder / _MANIFEST).stat().st_mtime)
            )
        except (OSError, ValueError, KeyError, TypeError):
            found.append(CacheEntry(folder, "an unfinished build", 0, 0))
    return sorted(found, key=lambda entry: entry.last_used)


def prune(cap: int) -> list[CacheEntry]:
    """Remove unfinished builds, then the least recently used entries above `cap` bytes, sparing any in use."""
    removed = []
    present = entries()
    total = sum(entry.size for entry in present)
    for entry in present:
        if entry.last_used and total <= cap:
            break
        try:
            with locked(_lock_file(entry.path.name, "use"), on_wait=_give_up):
                if not entry.last_used and _is_whole(entry.path):
                    continue  # Its build finished after we listed it.
                _remove(entry.path)
        except _InUse:
            continue
        total -= entry.size
        removed.append(entry)
    return removed
