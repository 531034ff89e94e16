"""Keeps what a program downloads into a cache, so that it downloads once and the user's own cache stays as it is."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from jaxperf.files import cache_dir, digest, remove_tree
from jaxperf.probe.view import lies_in
from jaxperf.targets.environments.surroundings import entries_of

# Each process gets its own copy of a small file, such as a lock, and a link to a large file or a crowded folder.
_MOST_COPIED_BYTES = 100_000
_MOST_ENTRIES_LAID = 100


def remove_all_downloads() -> None:
    remove_tree(str(cache_dir() / "downloads"))


def _files(folder: str) -> Iterator[str]:
    for entry in entries_of(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _files(entry.path)
        elif entry.is_symlink() or entry.is_file():
            yield entry.path


def _move_new(source: str, target: str) -> bool:
    """Move a file unless the target exists. Another command never finds a part of it there."""
    if os.path.lexists(target):
        return False
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(source, draft := f"{target}.{os.getpid()}.part")
    os.replace(draft, target)
    return True


class Downloads:
    """One project's downloads. Each stands under its full real path, in `folder` once it is kept."""

    def __init__(self, project: Sequence[str], caches: Sequence[str], waiting_room: str) -> None:
        self.folder = str(cache_dir() / "downloads" / digest(project))
        self._caches, self._waiting_room = caches, waiting_room

    def collect(self, place: str, changes: Iterable[tuple[str, str]]) -> None:
        """Set aside the new files in the caches. `changes` pairs real folders with their private stand-ins."""
        for real, private in changes:
            for cache in (cache for cache in self._caches if lies_in(cache, [real])):
                top = os.path.join(private, os.path.relpath(cache, real))
                if os.path.realpath(top) != os.path.normpath(top):
                    continue  # It is a link, and leads to the user's own files.
                for file in _files(top):
                    path = os.path.join(cache, os.path.relpath(file, top))
                    if not os.path.lexists(path) and not os.path.lexists(self.folder + path):
                        self._set_aside(file, path, place)

    def _set_aside(self, file: str, path: str, place: str) -> None:
        with suppress(OSError):
            if os.path.islink(file) and (target := os.readlink(file)).startswith(place + os.sep):
                os.unlink(file)
                os.symlink(self.folder + target.removeprefix(place), file)
            _move_new(file, self._waiting_room + path)

    def keep(self) -> list[str]:
        """Keep what was set aside, and return the real paths that it stands for."""
        paths = (file.removeprefix(self._waiting_room) for file in list(_files(self._waiting_room)))
        return [path for path in paths if _move_new(self._waiting_room + path, self.folder + path)]

    def discard(self) -> None:
        remove_tree(self._waiting_room)

    def to_lay(self, folder: str = "") -> Iterator[tuple[str, str, bool]]:
        """Yield what a view needs, as `Layout` has it."""
        for entry in entries_of(self.folder + folder):
            real = f"{folder}/{entry.name}"
            if not entry.is_dir(follow_symlinks=False):
                yield real, entry.path, entry.stat(follow_symlinks=False).st_size <= _MOST_COPIED_BYTES
                continue
            within = list(islice(self.to_lay(real), _MOST_ENTRIES_LAID + 1))
            if len(within) > _MOST_ENTRIES_LAID and not os.path.lexists(real):
                yield real, entry.path, False
            else:
                yield from within
