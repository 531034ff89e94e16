"""Turns the private view of the user's folders into another revision of them, or a rewritten one."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jaxperf.probe import view
from jaxperf.probe.protocol import EDITS, RIVAL

PLAN = "plan.json"
"""Lists the real paths that go. Under NEW stands what comes in their place, and under OLD their Python as it was."""
NEW, OLD = "new", "old"


def _private(real: str) -> Path:
    path = Path(view.inside(real))
    if not view.is_private(os.path.realpath(path.parent)):
        raise SystemExit(f"{real} lies behind a link out of the private view, so it cannot be replaced")
    return path


def apply() -> None:
    """Call this once the process is in its view."""
    if not (folder := os.environ.get(EDITS)):
        return
    import shutil

    removed, written = json.loads(Path(folder, PLAN).read_bytes())
    for path in map(_private, removed):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()
    for real in written:
        (path := _private(real)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"{folder}/{NEW}{real}", path, follow_symlinks=False)


def aligned(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Return the number in the new text of each old line that is still there, or was edited."""
    from difflib import SequenceMatcher

    old, new = ([line.strip() for line in text] for text in (old, new))
    numbers = {}
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        free = list(range(new_start, new_end))
        pairs = zip(range(start, end), free, strict=False)
        # Where a block has grown or shrunk, its most similar lines belong together.
        if kind == "replace" and end - start != len(free) and (end - start) * len(free) < 2500:
            scores = (
                (SequenceMatcher(None, old[a], new[b]).ratio(), a, b) for a in range(start, end) for b in free
            )
            taken: dict[int, int] = {}
            for _, a, b in sorted(scores, reverse=True):
                if a not in taken and b not in taken.values():
                    taken[a] = b
            pairs = zip(taken, taken.values(), strict=True)
        numbers.update({a + 1: b + 1 for a, b in pairs})
    return numbers


@cache
def _numbers(file: str) -> dict[int, int] | None:
    before = Path(f"{os.environ.get(EDITS, os.devnull)}/{OLD}{view.outside(file)}")
    if not before.is_file() or not os.path.isfile(file):
        return None
    return aligned(*(path.read_text("utf-8", "replace").split("\n") for path in (Path(file), before)))


def has_a_rival() -> bool:
    """Whether the other side runs another program, with which this one has no lines in common."""
    return RIVAL in os.environ


def file_name(file: str, root: str) -> str:
    return os.path.normpath(os.path.join(os.environ.get(RIVAL, ""), os.path.relpath(file, root)))


def line_number(file: str, line: int) -> int:
    """Return the line's number in the user's real file, so that every revision calls a place the same."""
    numbers = _numbers(file)
    return line if numbers is None else numbers.get(line, -line)


@cache
def place_name(file: str, line: int, root: str) -> str:
    return f"{file_name(file, root)}:{line_number(file, line)}"
