"""A private stand-in for the user's folders, for systems that allow no overlay: small files copied, the rest linked."""

import ctypes
import os
import shutil
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from jaxperf.errors import JaxperfError
from jaxperf.files import remove_tree
from jaxperf.probe.view import has_landlock

Kind = Literal["folder", "copy", "link", "own link"]
MirrorPlan = dict[str, dict[str, Kind]]
"""For each real folder that the mirror has one of its own for: how each entry gets there."""

# Native code can write only to a copy, so copy what is cheap to copy.
_MOST_COPIED_BYTES = 50_000_000
_MOST_COPIED_FILES = 2000
# Folders that come after so many entries are linked whole.
_MOST_ENTRIES = 200_000
_MOST_UNGUARDED_BYTES = 1_000_000_000


def _is_tooling(entry: os.DirEntry[str]) -> bool:
    is_environment = any(os.path.exists(f"{entry.path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
    return is_environment or entry.name in (".git", "node_modules")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _choose_copies(files: Sequence[os.DirEntry[str]], folders: Sequence[str], plan: MirrorPlan) -> None:
    """Copy the smallest files of the least crowded folders. Where nothing would guard a link, copy all."""
    is_guarded = has_landlock()
    if is_guarded:
        files = sorted(files, key=lambda file: len(plan[os.path.dirname(file.path)]))[:_MOST_COPIED_FILES]
    total = 0
    for file in sorted(files, key=lambda file: file.stat().st_size):
        total += file.stat().st_size
        if is_guarded and total > _MOST_COPIED_BYTES:
            return
        if total > _MOST_UNGUARDED_BYTES and sys.platform != "darwin":
            raise JaxperfError(
                f"{' and '.join(folders)} would have to be copied, as this system has neither overlays nor Landlock, "
                "and holds over 1 GB. Move the data elsewhere and link to it, or pass --in-place."
            )
        plan[os.path.dirname(file.path)][file.name] = "copy"


def plan_for(folders: Sequence[str], ours: Collection[str]) -> MirrorPlan:
    """MirrorPlan a mirror of these folders. What lies beside them is linked, so that `../data` is still found."""
    plan: MirrorPlan = {}
    for path in (step for folder in folders for step in (Path(folder), *Path(folder).parents[:-1])):
        above = str(path.parent)
        plan.setdefault(above, {entry.name: "link" for entry in _entries(above)})[path.name] = "folder"
    waiting, files, count = list(folders), [], 0
    for folder in waiting:
        kinds = plan[folder] = {}
        for entry in _entries(folder):
            count += 1
            kinds[entry.name] = "own link" if entry.is_symlink() else "link"
            if entry.is_dir(follow_symlinks=False):
                if count < _MOST_ENTRIES and entry.path not in ours and not _is_tooling(entry):
                    kinds[entry.name] = "folder"
                    waiting.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                if entry.name.endswith(".py"):  # So that `__file__` resolves to a place in the mirror.
                    kinds[entry.name] = "copy"
                else:
                    files.append(entry)
    _choose_copies(files, folders, plan)
    return plan


def _copy(real: str, own: str) -> None:
    # On macOS a clone shares the file's bytes until they change.
    if sys.platform != "darwin" or ctypes.CDLL(None).clonefile(os.fsencode(real), os.fsencode(own), 0):
        shutil.copy2(real, own)


def _state(path: str) -> tuple[int, ...]:
    found = os.lstat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Mirror:
    """It serves one process at a time. Putting it back for the next is much quicker than making another."""

    def __init__(self, place: str, folders: Sequence[str]) -> None:
        self.place, self._folders = place, folders
        self._made: dict[str, object] = {}

    def _is_intact(self, entry: os.DirEntry[str], kind: Kind | None) -> bool:
        if kind == "folder":
            return entry.is_dir(follow_symlinks=False)
        if kind == "copy":
            return self._made.get(entry.path) == _state(entry.path)
        return bool(kind) and entry.is_symlink() and self._made.get(entry.path) == entry.inode()

    def _make(self, real: str, kind: Kind) -> None:
        own = self.place + real
        if kind == "folder":
            os.mkdir(own)
        elif kind == "copy":
            _copy(real, own)
            self._made[own] = _state(own)
        else:
            target = os.readlink(real) if kind == "own link" else real
            leads_inside = kind == "own link" and any(map(Path(target).is_relative_to, self._folders))
            os.symlink(self.place + target if leads_inside else target, own)
            self._made[own] = os.lstat(own).st_ino

    def restore(self, plan: MirrorPlan, folder: str = "/") -> None:
        """Undo whatever the last process changed, and make what is missing."""
        missing = dict(plan[folder])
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
        for name, kind in plan[folder].items():
            if kind == "folder":
                self.restore(plan, os.path.join(folder, name))
