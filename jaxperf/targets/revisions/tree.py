"""The files of the user's repository, at a commit or as they lie on disk. Nothing in it is ever written."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import digest, file_state
from jaxperf.targets.versions.commits import Commit, GitError, Repository, git

_SUBMODULE, _LINK = "160000", "120000"
_KINDS = {"100644": "file", "100755": "program", _LINK: "link"}
_UNTRACKED = "untracked "
_BY_PRODUCT = re.compile(r"(^|/)(__pycache__|\.asv|jaxperf-explain)/")


def _entries(listing: bytes) -> Iterator[str]:
    return map(os.fsdecode, filter(None, listing.split(b"\0")))


@lru_cache(maxsize=16)
def _committed(commit: Commit) -> Mapping[str, str]:
    listing = git("-C", commit.repository.path, "ls-tree", "-r", "-z", "--full-tree", commit.hash)
    return {path: state for state, _, path in (entry.partition("\t") for entry in _entries(listing))}


def _flagged(top: Path) -> list[str]:
    """Return the files that `git status` does not look at: those assumed unchanged, or outside a sparse checkout."""
    return [entry[2:] for entry in _entries(git("-C", top, "ls-files", "-v", "-z")) if entry[0] in "hsS"]


def _by_products(untracked: Collection[str]) -> Iterator[str]:
    """Yield the files that Python and jaxperf leave behind. They are no part of anyone's work."""
    environments = tuple(
        path.removesuffix("pyvenv.cfg") for path in untracked if path.endswith("/pyvenv.cfg")
    )
    return (path for path in untracked if path.startswith(environments) or _BY_PRODUCT.search(path))


def _on_disk(top: Path) -> dict[str, str]:
    states = dict(_committed(Repository(top).commit("HEAD")))
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    listing = _entries(git("--no-optional-locks", "-C", top, "status", *options))
    is_untracked = dict.fromkeys((path for path in _flagged(top) if os.path.lexists(top / path)), False)
    # A repository within this one is listed as a folder, with a slash at its end.
    is_untracked |= {entry[3:].rstrip("/"): entry.startswith("??") for entry in listing}
    for path in _by_products([path for path in is_untracked if is_untracked[path] and path not in states]):
        del is_untracked[path]
    for path in is_untracked:
        if not os.path.lexists(top / path):
            states.pop(path, None)
        else:
            mark = _UNTRACKED if is_untracked[path] and path not in states else ""
            states[path] = f"{mark}{_state(top / path)}"
    return states


def _state(path: Path) -> str:
    """A folder's own times stay as they are when a file in it is edited, so a submodule counts by its files."""
    mode = _mode(path)
    if mode == _SUBMODULE and Repository(path).find("HEAD"):
        return f"{mode} {digest(_on_disk(path))}"
    return f"{mode} {file_state(str(path))}"


def _mode(path: Path) -> str:
    """Return what git would record as the kind of this file."""
    if path.is_symlink():
        return _LINK
    if path.is_dir():
        return _SUBMODULE if (path / ".git").exists() else "040000"
    return "100755" if path.stat().st_mode & 0o100 else "100644"


def _make_room(clone: Path, path: str) -> None:
    """Remove what a clone has at this path, or in place of one of its folders. A link there may lead to real files."""
    place = clone
    for part in Path(path).parts:
        place /= part
        if place.is_symlink() or place.is_file():
            place.unlink()


def submodules_in(files: Mapping[str, str]) -> dict[str, str]:
    return {path: state for path, state in files.items() if state.startswith(_SUBMODULE)}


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

    def kind(self, path: str) -> str | None:
        """Return file, program, link or folder, or None for a path that it lacks."""
        state = self.files().get(path, "").removeprefix(_UNTRACKED)
        return _KINDS.get(state.split()[0], "folder") if state else None

    def link_targets(self) -> list[str]:
        links = (path for path in self.files() if self.kind(path) == "link")
        if self.commit:
            return [os.fsdecode(self.read(path) or b"") for path in links]
        return [os.readlink(self.top / path) for path in links if (self.top / path).is_symlink()]

    def tracked(self) -> set[str]:
        return {path for path, state in self.files().items() if not state.startswith(_UNTRACKED)}

    def untracked(self) -> set[str]:
        return {path for path, state in self.files().items() if state.startswith(_UNTRACKED)}

    def absent(self) -> set[str]:
        """Return the files that a sparse checkout leaves off the disk."""
        return {path for path in _flagged(self.top) if not os.path.lexists(self.top / path)}

    def read(self, path: str) -> bytes | None:
        with suppress(OSError, GitError):
            if self.commit:
                return git("-C", self.top, "cat-file", "blob", f"{self.commit.hash}:{path}")
            if not os.path.lexists(self.top / path) and path in self.absent():
                return self.last_commit.read(path)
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
        self._export_submodules(submodules, destination)
        if not self.commit:
            for path in plain:
                if (source := self.top / path).is_symlink() or source.is_file():
                    _make_room(destination, path)
                    (destination / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(source, destination / path, follow_symlinks=False)
            return
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git("-C", self.top, "-c", "core.splitIndex=false", "read-tree", self.commit.hash, variables=index)
            options = ("--force", "--ignore-skip-worktree-bits", "-z", "--stdin", f"--prefix={destination}/")
            names = b"".join(os.fsencode(path) + b"\0" for path in plain)
            git("-C", self.top, "checkout-index", *options, variables=index, given=names)

    def _submodules(self, paths: Iterable[str]) -> Iterator[tuple[str, "Tree"]]:
        """Yield those of these submodules that are checked out, each as this tree has it: at a commit, or on disk."""
        files = self.files()
        for path in (path for path in paths if (self.top / path / ".git").exists()):
            commit = self.commit and Repository(self.top / path).find(files[path].split()[-1])
            if self.commit and not commit:
                raise BuildError(
                    f"The submodule {path} lacks its commit for {self.name}. Run `git fetch` in it."
                )
            yield path, Tree(self.top / path, commit)

    def file_by_file(self, paths: set[str]) -> Iterator[tuple["Tree", set[str]]]:
        """Yield these paths by their trees. In place of a submodule come those of its files that differ on disk."""
        inner = dict(self._submodules(paths & submodules_in(self.files()).keys()))
        yield self, paths - inner.keys()
        for tree in inner.values():
            on_disk = ListedTree(tree.top)
            yield from tree.file_by_file((tree.differing(on_disk) | on_disk.untracked()) - on_disk.absent())

    def _export_submodules(self, paths: Iterable[str], destination: Path) -> None:
        for path, inner in self._submodules(paths):
            _make_room(destination, path)
            inner.export(inner.tracked(), destination / path)

    def exported_submodules(self) -> list[str]:
        """Return the submodules, at any depth, whose files an export of this commit would hold."""
        paths = []
        for path, inner in self._submodules(submodules_in(self.files())):
            paths += [path, *(f"{path}/{deeper}" for deeper in inner.exported_submodules())]
        return paths

    @contextmanager
    def checked_out(self, uncommitted: Collection[str] = ()) -> Iterator[Path]:
        """Yield a scratch clone.

        For the working tree that is its last commit, with these paths and its submodules as they are now.
        """
        with tempfile.TemporaryDirectory(prefix="jaxperf-clone-") as scratch:
            # Under its whole path, so that a path that leads out of it cannot reach another's temporary files.
            clone, last = Path(f"{Path(scratch).resolve()}{self.top}"), self.last_commit
            assert last.commit
            last.commit.check_out(clone)
            self._export_submodules(submodules_in(self.files()), clone)
            if not self.commit:
                self.export(uncommitted, clone)
            yield clone


def refuse_lost_submodules(base: Tree, head: Tree) -> None:
    """Raise an error if only one side has a submodule, and the working tree no longer holds its files.

    That side would run without them, and its benchmarks could fail or fall back on slower code.
    """
    here = submodules_in(Tree(base.top).files()).keys()
    for tree, other in ((base, head), (head, base)):
        for path in sorted(submodules_in(tree.files()).keys() - submodules_in(other.files()).keys() - here):
            if tree.commit and not (tree.top / path / ".git").exists():
                raise JaxperfError(
                    f"{tree.name} has the submodule {path}, which your working tree no longer has. Commit your "
                    f"work, run `git checkout {tree.commit.short}` and `git submodule update --init`, and then "
                    "name both sides, as in `jaxperf compare git:main git:my-branch`."
                )


class ListedTree(Tree):
    """A tree that asks git for its files only once, for code that looks at each of them."""

    @cached_property
    def _files(self) -> Mapping[str, str]:
        return super().files()

    def files(self) -> Mapping[str, str]:
        return self._files
