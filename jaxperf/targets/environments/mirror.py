"""A private stand-in for the user's folders, for systems that allow no overlay: small files copied, the rest linked."""

import ctypes
import math
import os
import shutil
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

from jaxperf.errors import JaxperfError
from jaxperf.files import file_state, remove_tree
from jaxperf.probe import landlock
from jaxperf.probe.overlay import mount_points
from jaxperf.probe.view import lies_in
from jaxperf.targets.environments.surroundings import MOST_ENTRIES, Surroundings, entries_of, is_tooling

Kind = Literal["folder", "copy", "link", "own link"]
MirrorPlan = dict[str, dict[str, Kind]]
"""For each real folder that the mirror has one of its own for: how each entry gets there."""

# Native code can write only to a copy, so copy what is cheap to copy.
_MOST_COPIED_BYTES = 50_000_000
_MOST_COPIED_FILES = 2000
_MOST_UNGUARDED_BYTES = 1_000_000_000
# For each folder outside the project. Every process waits while its mirror is checked, so these are small.
_MOST_ENTRIES_NEARBY = 200
_MOST_COPIED_BYTES_NEARBY = 2_000_000


def _linked(entries: Sequence[os.DirEntry[str]]) -> dict[str, Kind]:
    return {entry.name: "own link" if entry.is_symlink() else "link" for entry in entries}


def _size(file: os.DirEntry[str]) -> int:
    with suppress(OSError):
        return file.stat().st_size
    return 0


class _Planner:
    def __init__(self, real: Collection[str]) -> None:
        """The `real` paths are always linked."""
        self.plan: MirrorPlan = {"/": _linked(entries_of("/"))}
        self._real, self._mounted = real, set(mount_points())

    def open(self, folder: str) -> None:
        """Give the mirror its own folder for this one and for those above it, with links to their entries."""
        if folder not in self.plan and not lies_in(folder, self._real):
            above, name = os.path.split(folder)
            self.open(above)
            self.plan[above][name] = "folder"
            self.plan[folder] = _linked(entries_of(folder))

    def descend(self, top: str, most: int, with_hidden: bool = True) -> list[os.DirEntry[str]]:
        """Open the folders within `top`, the shallowest first, for up to `most` entries. Return their files."""
        waiting, files = [top] if top in self.plan else [], []
        for folder in waiting:
            if folder != top:
                if (count := len(entries_of(folder, most + 1))) > most:
                    continue
                most -= count
                self.open(folder)
            for entry in entries_of(folder):
                if entry.path in self._real or (entry.name.startswith(".") and not with_hidden):
                    continue
                if entry.is_file(follow_symlinks=False):
                    files.append(entry)
                elif entry.is_dir(follow_symlinks=False) and entry.path not in self._mounted:
                    waiting += [] if is_tooling(entry) else [entry.path]
        return files

    def copy(self, files: Sequence[os.DirEntry[str]], most_files: int | None, most_bytes: float) -> None:
        """Copy the smallest files of the least crowded folders."""
        files = sorted(files, key=lambda file: len(self.plan[os.path.dirname(file.path)]))[:most_files]
        for file in sorted(files, key=_size):
            if (most_bytes := most_bytes - _size(file)) < 0:
                return
            self.plan[os.path.dirname(file.path)][file.name] = "copy"


def plan_for(folders: Sequence[str], around: Surroundings, real: Collection[str]) -> MirrorPlan:
    """Plan a mirror of the project's folders, and of a part of their surroundings. The `real` paths are linked."""
    planner = _Planner([path for path in real if not any(lies_in(folder, [path]) for folder in folders)])
    for folder in (*folders, *around.existing):
        planner.open(folder)
    files = [file for folder in folders for file in planner.descend(folder, MOST_ENTRIES)]
    data = [file for file in files if not file.name.endswith(".py")]
    # Sources are always copied, so that `__file__` resolves to a place in the mirror.
    planner.copy([file for file in files if file.name.endswith(".py")], None, math.inf)
    if landlock.is_available():
        planner.copy(data, _MOST_COPIED_FILES, _MOST_COPIED_BYTES)
    elif sys.platform == "darwin" or sum(map(_size, data)) <= _MOST_UNGUARDED_BYTES:
        planner.copy(data, None, math.inf)  # Nothing would guard a link.
    else:
        raise JaxperfError(
            f"{' and '.join(folders)} would have to be copied, as this system has neither overlays nor Landlock, "
            "and holds over 1 GB. Move the data elsewhere and link to it, or pass --in-place."
        )
    parents = {os.path.dirname(folder) for folder in folders} - {"/"}
    for folder in (*around.linked, *around.caches, *parents):
        nearby = planner.descend(folder, _MOST_ENTRIES_NEARBY, with_hidden=folder not in parents)
        nearby = [file for file in nearby if not lies_in(file.path, folders)]
        planner.copy(nearby, _MOST_ENTRIES_NEARBY, _MOST_COPIED_BYTES_NEARBY)
    return planner.plan


def _copy(real: str, own: str) -> None:
    # On macOS a clone shares the file's bytes until they change.
    if sys.platform != "darwin" or ctypes.CDLL(None).clonefile(os.fsencode(real), os.fsencode(own), 0):
        shutil.copy2(real, own)


class Mirror:
    """It serves one process at a time. Putting it back for the next is much quicker than making another."""

    def __init__(self, place: str, plan: MirrorPlan) -> None:
        self.place, self._plan = place, plan
        self._made: dict[str, object] = {}

    def _is_intact(self, entry: os.DirEntry[str], kind: Kind | None) -> bool:
        if kind == "folder":
            return entry.is_dir(follow_symlinks=False)
        if kind == "copy":
            return not entry.is_symlink() and self._made.get(entry.path) == file_state(entry.path)
        return bool(kind) and entry.is_symlink() and self._made.get(entry.path) == entry.inode()

    def _make(self, real: str, kind: Kind) -> None:
        own = self.place + real
        if kind == "folder":
            os.mkdir(own)
        elif kind == "copy":
            _copy(real, own)
            self._made[own] = file_state(own)
        else:
            target = os.readlink(real) if kind == "own link" else real
            if kind == "own link" and os.path.isabs(target):
                end = os.path.realpath(real)
                if end in self._plan or os.path.dirname(end) in self._plan:
                    target = self.place + end
            os.symlink(target, own)
            self._made[own] = os.lstat(own).st_ino

    def restore(self, folder: str = "/") -> None:
        """Undo whatever the last process changed, and make what is missing."""
        missing = dict(self._plan[folder])
        for entry in os.scandir(self.place + folder.rstrip("/")):
            if self._is_intact(entry, missing.get(entry.name)):
                del missing[entry.name]
            elif entry.is_dir(follow_symlinks=False):
                remove_tree(entry.path)
            else:
                os.unlink(entry.path)
        for name, kind in missing.items():
            with suppress(FileNotFoundError, PermissionError):  # The program could not have read it either.
                self._make(os.path.join(folder, name), kind)
        for name, kind in self._plan[folder].items():
            if kind == "folder":
                self.restore(os.path.join(folder, name))
