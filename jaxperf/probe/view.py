"""Puts this process into a private view of the user's files, and translates paths between the two.

An overlay keeps every path as it is. Where the system allows none, the process moves into a mirror that
`Mirror` has made. In both, the system denies every write that the view does not keep private.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from jaxperf.probe import landlock, overlay
from jaxperf.probe.protocol import PROGRAMS, VIEW

_SPARE = ".jaxperf"
# A socket's path can have 107 bytes, and multiprocessing adds 32 to the temporary folder's.
_LONGEST_TEMPORARY_FOLDER = 75
_PATH = re.compile(r"[\w.~-]*/[^\s'\":,;\]\u2019]+")
_REFUSAL = re.compile(r"read-?only (file system|database)|permission denied", re.IGNORECASE)


class Layout(TypedDict):
    folders: list[str]
    """The real folders of the user's project, which the view must cover. None lies within another."""
    surroundings: list[str]
    """Other real folders that programs write to. An overlay covers those that it can."""
    homes: list[str]
    """Those of the surroundings in which a program must be able to make new entries."""
    shared: list[str]
    """Paths that stay real and writable, even within the others."""
    place: str
    """Takes the process's changes. In a mirror, each real path stands under it in full."""
    is_mirror: bool
    variables: dict[str, str]
    """The variables whose folders a mirror stands in for, such as HOME, each with its value if it is not set."""
    downloads: list[tuple[str, str, bool]]
    """What an earlier process downloaded: its path, where it is kept, and whether to copy it or link to it."""


_layout: Layout | None = None


def lies_in(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def _enter_mirror(layout: Layout) -> None:
    if landlock.is_available():
        landlock.allow_only([layout["place"], *layout["shared"]], layout["folders"])
    sys.path[:] = map(inside, sys.path)
    for name, default in layout["variables"].items():
        if os.path.isabs(path := os.environ.get(name) or default):
            os.environ[name] = layout["place"] + path
    if len(os.environ["TMPDIR"]) > _LONGEST_TEMPORARY_FOLDER:
        os.environ["TMPDIR"] = os.path.join(layout["place"], _SPARE)
        os.makedirs(os.environ["TMPDIR"], exist_ok=True)
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None  # It remembers the folder that it found first.


def _lay_downloads(layout: Layout) -> None:
    for real, kept, is_copied in layout["downloads"]:
        import shutil

        own = mirrored(real) or real
        with suppress(OSError):  # The program downloads it again.
            if not os.path.lexists(own) and is_private(os.path.realpath(own)):
                os.makedirs(os.path.dirname(own), exist_ok=True)
                if is_copied:
                    shutil.copy2(kept, own, follow_symlinks=False)
                else:
                    os.symlink(kept, own)


def adopt() -> Layout | None:
    """Take note of the view that this process was given. A child of a worker is in it already."""
    global _layout
    layout: Layout | None = json.loads(os.environ.get(VIEW, "null"))
    if layout and (programs := os.environ.get(PROGRAMS)):
        layout["shared"].append(os.path.realpath(os.path.dirname(programs)))
    _layout = layout
    return layout


def enter() -> None:
    """Call this before any thread starts. Does nothing for a process that was given no view."""
    if not (layout := adopt()):
        return
    working_folder = os.getcwd()
    if layout["is_mirror"]:
        _enter_mirror(layout)
    else:
        overlay.enter(
            layout["place"], layout["folders"], layout["surroundings"], layout["homes"], layout["shared"]
        )
    os.chdir(inside(working_folder))
    _lay_downloads(layout)


def is_guarded() -> bool:
    """Whether the system itself denies the writes that `denies` names."""
    return bool(_layout and (not _layout["is_mirror"] or landlock.is_available()))


def mirrored(real_path: str) -> str | None:
    """Return the path's stand-in, if this process is in a mirror."""
    return _layout["place"] + real_path if _layout and _layout["is_mirror"] else None


def is_covered(real_path: str) -> bool:
    """Whether the path lies in the user's project."""
    return bool(_layout and lies_in(real_path, _layout["folders"]))


def is_private(resolved_path: str) -> bool:
    """Whether a change at this path, which holds no link, stays within this process's view."""
    if not _layout or _layout["is_mirror"]:
        return bool(_layout and lies_in(resolved_path, [_layout["place"]]))
    return not lies_in(resolved_path, _layout["shared"]) and not overlay.is_read_only(resolved_path)


def is_spare(path: str) -> bool:
    """Whether the path lies in a folder that `private_folder` made."""
    return bool(_layout and path.startswith(f"{_layout['place']}/{_SPARE}/"))


def denies(resolved_path: str) -> bool:
    """Whether a write to this path, which holds no link, is neither private nor allowed."""
    if not _layout or lies_in(resolved_path, _layout["shared"]) or is_private(resolved_path):
        return False
    return is_covered(resolved_path) or not lies_in(resolved_path, landlock.OF_THE_SYSTEM)


def denial(real_path: str, project: Iterable[str] = ()) -> str:
    """Say that a write to this path was denied, and how to allow it. Within a view the `project` is known."""
    folder = real_path if os.path.isdir(real_path) else os.path.dirname(real_path)
    holds_the_project = any(lies_in(own, [folder]) for own in (_layout["folders"] if _layout else project))
    offer = f"--writable {shlex.quote(real_path if holds_the_project else folder)}"
    return f"jaxperf denied a write to {real_path}, as it cannot keep that private. To allow it, pass {offer}"


def paths_refused_in(text: str) -> list[str] | None:
    """Return the paths in those lines of an error that speak of a refused write, or None if no line does."""
    lines = list(filter(_REFUSAL.search, text.splitlines()))
    # A line may start with the name of the program that complains, so its last path is the refused one.
    return [path for line in lines for path in _PATH.findall(line)[-1:]] if lines else None


def inside(text: str) -> str:
    """Return the text with each path into the user's project as this process must spell it."""
    if not _layout or not _layout["is_mirror"]:
        return text
    place, folders = _layout["place"], "|".join(map(re.escape, _layout["folders"]))
    return re.sub(rf"(?<![^=:,])({folders})(?![^/])", lambda found: place + found[1], text)


def outside(text: str) -> str:
    """Undo `inside`."""
    return text.replace(_layout["place"], "") if _layout and _layout["is_mirror"] else text


def private_folder(shared: Path) -> Path:
    """Return a folder that starts as this one of ours is, and whose changes no other process sees."""
    if not _layout:
        return shared
    if not _layout["is_mirror"]:
        overlay.cover(str(shared), _layout["place"])
        return shared
    import shutil

    return Path(shutil.copytree(shared, Path(_layout["place"], _SPARE, shared.name), symlinks=True))


def run_command() -> None:
    """Enter the view, and become the command in `sys.argv`, if there is one."""
    enter()
    if command := list(map(inside, sys.argv[1:])):
        os.execv(command[0], command)
