"""The user's files that a suite needs, packed for a host that does not have them."""

import ast
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.suites.imports import own_files
from jaxperf.suites.suite import Entry, Suite, builtin_folder, files_under

_MOST_BYTES = 200_000_000


def _named_by(text: str, folders: list[Path]) -> Iterator[Path]:
    """Data files and folders that a string names by a relative path. Hidden ones stay here."""
    name = os.path.basename(text.rstrip("/"))
    if name and not name.startswith(".") and not os.path.isabs(text):
        for path in (os.path.join(folder, text) for folder in folders):
            yield from files_under(Path(path)) if os.path.isdir(path) else [Path(path)] * os.path.isfile(path)


def _needed_by(entry: Entry, root: Path) -> Iterator[Path]:
    words = list(entry.address.get("arguments", []))
    folders = [Path.cwd()]
    if source := entry.source:
        address = entry.address | {"root": str(root)}
        companions = entry.form.companions(address)
        trees = own_files(source.path, source.tree, entry.form.search_path(address), companions, ())
        trees[source.path] = source.tree
        yield from trees
        # These make a folder a package, whether or not anything imports them by name.
        yield from (mark for path in trees for up in path.parents if (mark := up / "__init__.py").exists())
        constants = (
            node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.Constant)
        )
        words += [node.value for node in constants if isinstance(node.value, str)]
        folders += dict.fromkeys(path.parent for path in trees)
    for word in dict.fromkeys(words):
        yield from _named_by(word.rpartition("=")[2], folders)


@dataclass(frozen=True)
class Parcel:
    suite: Suite
    top: Path
    """The folder on the sender's machine that holds the files and the working folder."""
    cwd: Path
    files: Mapping[Path, tuple[bytes, float]]
    """The content of each, and when it last changed."""

    @staticmethod
    def of(suite: Suite) -> "Parcel":
        entries = () if suite.is_builtin else (*suite.entries, *suite.others)
        paths = {Path(os.path.abspath(path)) for entry in entries for path in _needed_by(entry, suite.root)}
        if sum(path.stat().st_size for path in paths) > _MOST_BYTES:
            largest = max(paths, key=lambda path: path.stat().st_size)
            raise JaxperfError(
                f"The suite's files come to over {_MOST_BYTES // 10**6} MB, too much to send to a cluster; the "
                f"largest is {largest}. Put the data on every host, and name it by its absolute path."
            )
        top = Path(os.path.commonpath([Path.cwd(), suite.root.parent, *paths]))
        files = {path: (path.read_bytes(), path.stat().st_mtime) for path in paths}
        return Parcel(suite, top, Path.cwd(), files)

    def unpack(self, folder: Path) -> tuple[Suite, Path]:
        """The suite and the working folder, as they now stand under `folder`."""

        def moved(path: Path) -> Path:
            return folder / path.relative_to(self.top)

        for path, (content, changed) in self.files.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(content)
            os.utime(moved(path), (changed, changed))
        moved(self.cwd).mkdir(parents=True, exist_ok=True)
        has_own_copy = not self.files and any(entry.source for entry in self.suite.entries)
        root = builtin_folder() if has_own_copy else moved(self.suite.root)
        return self.suite.moved_to(root), moved(self.cwd)
