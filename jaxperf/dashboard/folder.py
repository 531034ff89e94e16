"""Replaces a generated folder in one step, keeping whatever else people have put in it."""

import ctypes
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.files import cache_dir, digest, locked
from jaxperf.progress import log

SITE_MANIFEST = ".jaxperf-site"
# What an otherwise empty checkout for GitHub Pages holds.
_HOSTING_FILES = {".git", ".nojekyll", "CNAME", ".DS_Store"}
_AT_FDCWD = -100
_RENAME_SWAP = 2  # RENAME_EXCHANGE on Linux has the same value.


def _entries(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}


def write_manifest(folder: Path, name: str, to_come: Iterable[str] = ()) -> None:
    """Note all that is in the folder as ours. Nothing else is ever deleted."""
    (folder / name).write_text(json.dumps(sorted({*_entries(folder), *to_come, name})))


def _ours(out: Path, manifest: str) -> set[str]:
    if not out.exists():
        return set()
    if not out.is_dir():
        raise JaxperfError(f"{out} is a file. Give --out a new or empty folder.")
    try:
        return set(json.loads((out / manifest).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        if strangers := sorted(set(os.listdir(out)) - _HOSTING_FILES):
            raise JaxperfError(
                f"{out} holds files that this command did not make, such as {strangers[0]}. "
                "Give --out a new or empty folder, or remove that one yourself."
            ) from None
        return set()


def _carry_over(out: Path, draft: Path, ours: set[str]) -> None:
    """Give the draft its own link to every file that is not ours, so that the old folder can go."""
    for name in sorted(_entries(out) - ours):
        source, target = out / name, draft / name
        is_folder = source.is_dir() and not source.is_symlink()
        if os.path.lexists(target) and not (is_folder and target.is_dir()):
            raise JaxperfError(f"{source} was not made by jaxperf, which needs that name. Move it away.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_folder:
            target.mkdir(exist_ok=True)
            shutil.copymode(source, target)
            continue
        try:
            os.link(source, target, follow_symlinks=False)
        except OSError:
            shutil.copy2(source, target, follow_symlinks=False)
    shutil.copymode(out, draft)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders at once. False where the system or the file system cannot."""
    libc = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return bool(libc.renamex_np(bytes(first), bytes(second), _RENAME_SWAP) == 0)
    swap = getattr(libc, "renameat2", None)
    return bool(swap and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_SWAP) == 0)


def _clear(work: Path, out: Path) -> None:
    if (work / "old").exists() and not out.exists():  # Stopped between the two renames.
        (work / "old").rename(out)
    shutil.rmtree(work, ignore_errors=True)


@contextmanager
def replacing(out: Path, manifest: str, results: Path) -> Iterator[Path]:
    """Yields a draft folder, which becomes `out` if the block ends well. Its parent is scratch space.

    The block must write the manifest. `results` is the folder being read, which must stay untouched.
    """
    out, results = out.resolve(), results.resolve()
    if out.is_relative_to(results) or results.is_relative_to(out):
        raise JaxperfError(f"{out} overlaps the results in {results}. Give --out a folder of its own.")
    if Path.cwd().is_relative_to(out):
        raise JaxperfError(f"{out} holds the working folder, and cannot be replaced. Give --out a subfolder.")
    work = out.with_name(f".{out.name}.jaxperf-draft")
    lock = cache_dir() / "locks" / f"folder-{digest(str(out))}"
    with locked(lock, on_wait=lambda: log.info(f"Waiting for another jaxperf that is writing {out}")):
        _clear(work, out)
        ours = _ours(out, manifest)
        draft = work / "new"
        try:
            draft.mkdir(parents=True)
            yield draft
            if not out.exists():
                draft.rename(out)
                return
            _carry_over(out, draft, ours)
            if not _exchange(draft, out):
                out.rename(work / "old")
                draft.rename(out)
        finally:
            _clear(work, out)
