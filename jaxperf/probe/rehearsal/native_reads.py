"""Sees the files that native code and child processes read, which Python's audit hook misses. Linux only."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

_ACCESS, _MODIFY, _CLOSE_NOWRITE, _MOVED_TO, _CREATE, _IS_FOLDER = 0x1, 0x2, 0x10, 0x80, 0x100, 0x40000000
_READING, _WRITING = _ACCESS | _CLOSE_NOWRITE, _MODIFY | _MOVED_TO | _CREATE
_EVENT = struct.Struct("iIII")
# The least number of watches that Linux gives a user is 8,192, and each side needs its own.
_MOST_FOLDERS = 2000


def _holds_no_data(entry: os.DirEntry[str]) -> bool:
    is_tooling = entry.name.startswith(".") or entry.name in ("__pycache__", "node_modules")
    return is_tooling or os.path.exists(f"{entry.path}/pyvenv.cfg")


class NativeReads:
    def __init__(self, folders: Iterable[str]) -> None:
        self._libc = ctypes.CDLL(None)
        self.descriptor: int = (
            self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        )
        self._folders: dict[int, str] = {}
        self._links: dict[tuple[int, str], str] = {}
        """The links to files, by the watched folder and the name of their targets."""
        waiting = list(folders) if self.descriptor >= 0 else []
        for folder in waiting:
            if len(self._folders) < _MOST_FOLDERS and (watch := self._watch(folder)) not in self._folders:
                self._folders[watch] = folder
                with suppress(OSError):
                    waiting += self._enter(folder)

    def _watch(self, folder: str) -> int:
        return int(self._libc.inotify_add_watch(self.descriptor, os.fsencode(folder), _READING | _WRITING))

    def _enter(self, folder: str) -> Iterator[str]:
        """Watch the targets of the folder's links, and yield the folders within it."""
        watches: dict[str, int] = {}
        for entry in os.scandir(folder):
            if entry.is_dir():
                yield from [] if _holds_no_data(entry) else [entry.path]
            elif entry.is_symlink():
                home, name = os.path.split(os.path.join(folder, os.readlink(entry)))
                watches[home] = watches.get(home) or self._watch(home)
                self._links[watches[home], name] = entry.path

    def events(self) -> Iterator[tuple[str, bool]]:
        """Yield each file that was used since the last call, and whether it was written."""
        with suppress(OSError):
            while chunk := os.read(self.descriptor, 1 << 20):
                at = 0
                while at < len(chunk):
                    watch, mask, _, length = _EVENT.unpack_from(chunk, at)
                    at += _EVENT.size + length
                    name = os.fsdecode(chunk[at - length : at].rstrip(b"\0"))
                    own = f"{self._folders[watch]}/{name}" if watch in self._folders else None
                    if name and not mask & _IS_FOLDER and (path := self._links.get((watch, name), own)):
                        yield path, bool(mask & _WRITING)
