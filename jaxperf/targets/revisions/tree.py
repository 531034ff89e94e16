"""The files of the user's repository, at a commit or as they lie on disk. Nothing in it is ever written."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

from jaxperf.errors import BuildError
from jaxperf.files import file_state
from jaxperf.targets.versions.commits import Commit, GitError, Repository, git

_SUBMODULE = "160000 "
_UNTRACKED = "untracked "


def _entries(listing: bytes) -> Iterator[str]:
    return map(os.fsdecode, filter(None, listing.split(b"\0")))


@lru_cache(maxsize=16)
def _committed(commit: Commit) -> Mapping[str, str]:
    listing = git("-C", commit.repository.path, "ls-tree", "-r", "-z", "--full-tree", commit.hash)
    return {path: state for state, _, path in (entry.partition("\t") for entry in _entries(listing))}


def _on_disk(top: Path) -> dict[str, str]:
    states = dict(_committed(Repository(top).commit("HEAD")))
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    for entry in _entries(git("--no-optional-locks", "-C", top, "status", *options)):
        path = entry[3:]
        kind = (
            _UNTRACKED if entry.startswith("??") else _SUBMODULE * states.get(path, "").startswith(_SUBMODULE)
        )
        states[path] = kind + file_state(str(top / path))
        if not os.path.lexists(top / path):
            del states[path]
    return states


@dataclass(frozen=True)
class Tree:
    top: Path
    commit: Commit | None = None
    """None for the working tree."""

    @property
    def name(self) -> str:
        return f"git:{self.commit.short}" if self.commit else "the working tree"

    @property
    def date(self) -> str:
        return self.commit.date if self.commit else str(date.today())

    @property
    def last_commit(self) -> "Tree":
        return Tree(self.top, self.commit or Repository(self.top).commit("HEAD"))

    def files(self) -> Mapping[str, str]:
        """Return each file that git does not ignore, by its path from the top, with a text that changes with it."""
        return _committed(self.commit) if self.commit else _on_disk(self.top)

    def tracked(self) -> set[str]:
        return {path for path, state in self.files().items() if not state.startswith(_UNTRACKED)}

    def read(self, path: str) -> bytes | None:
        with suppress(OSError, GitError):
            if self.commit:
                return git("-C", self.top, "cat-file", "blob", f"{self.commit.hash}:{path}")
            return (self.top / path).read_bytes()
        return None

    def differing(self, other: "Tree") -> set[str]:
        """Return the paths that may differ. As in a checkout, a file that git does not track is there for both."""
        ours, theirs = self.files(), other.files()
        states = ((path, ours.get(path, ""), theirs.get(path, "")) for path in {*ours, *theirs})
        return {path for path, a, b in states if a != b and ((a and b) or not (a + b).startswith(_UNTRACKED))}

    def export(self, paths: Collection[str], destination: Path) -> None:
        """Write these of its files into another folder. A submodule comes whole, if it is checked out."""
        files = self.files()
        submodules = [path for path in paths if files[path].startswith(_SUBMODULE)]
        plain = set(paths) - set(submodules)
        if not self.commit:
            for path in plain:
                (destination / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.top / path, destination / path, follow_symlinks=False)
            return
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git("-C", self.top, "-c", "core.splitIndex=false", "read-tree", self.commit.hash, variables=index)
            options = ("--force", "--ignore-skip-worktree-bits", "-z", "--stdin", f"--prefix={destination}/")
            names = b"".join(os.fsencode(path) + b"\0" for path in plain)
            git("-C", self.top, "checkout-index", *options, variables=index, given=names)
        for path in (path for path in submodules if (self.top / path / ".git").exists()):
            if not (commit := Repository(self.top / path).find(files[path].split()[-1])):
                raise BuildError(
                    f"The submodule {path} lacks its commit for {self.name}. Run `git fetch` in it."
                )
            inner = Tree(self.top / path, commit)
            inner.export(inner.files(), destination / path)

    @contextmanager
    def checked_out(self, uncommitted: Collection[str]) -> Iterator[Path]:
        """Yield a scratch clone. For the working tree that is its last commit, with these paths as they are now."""
        with tempfile.TemporaryDirectory(prefix="jaxperf-clone-") as scratch:
            clone = Path(scratch).resolve()
            (self.commit or Repository(self.top).commit("HEAD")).check_out(clone)
            if not self.commit:
                for path in uncommitted:
                    (clone / path).unlink(missing_ok=True)
                self.export(uncommitted, clone)
            yield clone
