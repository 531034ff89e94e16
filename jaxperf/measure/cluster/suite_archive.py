"""The user's files that a suite was seen to need, packed for a host that does not have them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.project import builtin_folder
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.suite import Suite

_MOST_BYTES = 200_000_000


def _needed(suite: Suite, footprint: Footprint, folders: Sequence[str]) -> tuple[set[Path], set[Path]]:
    """Return the files and the folders. What lies far from the user's folders must be on the host already."""

    def near(paths: set[str]) -> set[Path]:
        reach = [
            above for folder in map(Path, folders) if (above := folder.parent) != above.parent
        ] or folders
        return {path for path in map(Path, paths) if any(map(path.is_relative_to, reach))}

    sources = {entry.source.path for entry in (*suite.entries, *suite.others) if entry.source}
    code = sources | near(footprint["code"])
    # These make a folder a package, whether or not anything imports them by name.
    marks = {above / "__init__.py" for path in code for above in path.parents}
    beside = {path for path in map(Path, footprint["incidental"]) if any(map(path.is_relative_to, folders))}
    files = code | marks | beside | near(footprint.data() | footprint.present())
    used = footprint["sought"] | footprint["listed"] | set(map(os.path.dirname, footprint["written"]))
    return set(filter(Path.is_file, files)), set(filter(Path.is_dir, near(used)))


@dataclass(frozen=True)
class SuiteArchive:
    suite: Suite
    top: Path
    """The folder on the sender's machine that holds the files and the working folder."""
    cwd: Path
    files: Mapping[Path, tuple[bytes, os.stat_result]]
    folders: frozenset[Path]

    @staticmethod
    def of(suite: Suite, footprint: Footprint, covered: Sequence[str]) -> "SuiteArchive":
        """`covered` are the folders of the program's view."""
        paths, folders = (set(), set()) if suite.is_builtin else _needed(suite, footprint, covered)
        if sum(path.stat().st_size for path in paths) > _MOST_BYTES:
            largest = max(paths, key=lambda path: path.stat().st_size)
            raise JaxperfError(
                f"The suite's files come to over {_MOST_BYTES // 10**6} MB, too much to send to a cluster; the "
                f"largest is {largest}. Put the data on every host, away from your project, and name it by its "
                "absolute path."
            )
        top = Path(os.path.commonpath([Path.cwd(), suite.root.parent, *paths, *folders]))
        files = {path: (path.read_bytes(), path.stat()) for path in paths}
        return SuiteArchive(
            suite, top, Path.cwd(), files, frozenset({*folders, Path.cwd(), *(p.parent for p in paths)})
        )

    def unpack(self, folder: Path) -> tuple[Suite, Path]:
        """Return the suite and the working folder, as they now stand under `folder`."""

        def moved(path: Path) -> Path:
            return folder / path.relative_to(self.top)

        for path in self.folders:
            moved(path).mkdir(parents=True, exist_ok=True)
        for path, (content, state) in self.files.items():
            moved(path).write_bytes(content)
            moved(path).chmod(state.st_mode)
            os.utime(moved(path), (state.st_mtime, state.st_mtime))
        has_own_copy = not self.files and any(entry.source for entry in self.suite.entries)
        root = builtin_folder() if has_own_copy else moved(self.suite.root)
        return self.suite.moved_to(root), moved(self.cwd)
