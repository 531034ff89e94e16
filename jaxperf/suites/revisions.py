"""What a suite takes from each revision of the user's repository, and what stays the same on every side."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Container, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxperf.errors import JaxperfError
from jaxperf.options import Options
from jaxperf.probe import edits
from jaxperf.probe.forms.program import ProgramForm
from jaxperf.suites.suite import Rival, Suite, SuiteFile, open_suite
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Revision, Spec

_HOME_OF_BENCHMARKS = re.compile(r"(asv_)?bench(mark)?s?|tests?|perf")


def _homes(path: Path, top: Path) -> list[Path]:
    """Return the folders above a file that are named for benchmarks or tests."""
    return [
        above for above in path.parents if top in above.parents and _HOME_OF_BENCHMARKS.fullmatch(above.name)
    ]


def _is_in_a_package(folder: Path, top: Path) -> bool:
    """Such a folder is a part of the library, whatever its name, and would be installed with it."""
    within = (above for above in folder.parents if top in above.parents)
    return any(above.name == "src" or (above / "__init__.py").exists() for above in within)


def is_the_projects(entry: SuiteFile, top: Path) -> bool:
    """Whether it is a program of the project's own, such as its trainer, and no benchmark of it."""
    path = entry.source.path if entry.source else top
    if not isinstance(entry.form, ProgramForm) or entry.form.times_itself(entry.address):
        return False
    return path.is_relative_to(top) and all(_is_in_a_package(home, top) for home in _homes(path, top))


class Division:
    """Divides a repository's files into the benchmarks, which all sides share, and the project."""

    def __init__(self, suite: Suite, top: Path) -> None:
        self._top = top
        files = [entry for entry in suite.entries if entry.source and entry.source.path.is_relative_to(top)]
        self._programs = {
            entry.source.path for entry in files if entry.source and is_the_projects(entry, top)
        }
        self._benchmarks = {entry.source.path for entry in files if entry.source} - self._programs
        # The helpers and data of benchmarks lie in a folder with them.
        homes = {home for path in self._benchmarks for home in _homes(path, top)}
        self._shared = self._benchmarks | {home for home in homes if not _is_in_a_package(home, top)}

    def is_shared(self, path: str | Path) -> bool:
        return any(map((self._top / path).is_relative_to, self._shared))

    def came_later(self, path: str, files: Container[str]) -> bool:
        """Whether a revision with only these files borrows this one: a script, or a helper of a new benchmark."""
        if path in files:
            return False
        homes = set(_homes(self._top / path, self._top))
        new = (one for one in self._benchmarks if homes and os.path.relpath(one, self._top) not in files)
        return self._top / path in self._programs or any(homes & set(one.parents) for one in new)


@dataclass(frozen=True)
class Edits:
    """How a side's files differ from those on disk."""

    folder: Path | None = None
    """As `probe/edits.py` reads it."""
    contents: dict[str, Any] = field(default_factory=dict)
    """What takes the place of an address's `content`, by file."""
    rival: Rival | None = None
    is_a_cure: bool = False


def _replacements(revision: Revision, suite: Suite, records: Path) -> Iterable[tuple[Tree, set[str]]]:
    """Return the paths at which each tree is to replace the working tree."""
    tree, top = revision.tree, revision.tree.top
    division, shared = Division(suite, top), Tree(top, revision.benchmarks_of)
    files, absent = tree.files(), Tree(top).absent()
    for source, is_shared in ((tree, False), (shared, True)):
        differing = source.differing(Tree(top)) | set(() if is_shared else revision.withheld)
        paths = (path for path in differing - absent if not (top / path).is_relative_to(records))
        own = {
            path
            for path in paths
            if (division.is_shared(path) or division.came_later(path, files)) == is_shared
        }
        # Benchmarks that were never committed still run.
        if is_shared and not any(map(division.is_shared, source.files())):
            own &= source.files().keys()
        # To replace a submodule whole would remove its ignored files, such as data and compiled code.
        yield from source.file_by_file(own)


def _emptied(removed: set[Path], top: Path) -> set[Path]:
    """Return the folders that hold nothing but these paths. A checkout of the revision would not have them."""
    gone = set(removed)
    folders = {above for path in removed for above in path.parents if top in above.parents}
    for folder in sorted(folders, reverse=True):
        if (
            folder.is_dir()
            and not folder.is_symlink()
            and folder != Path.cwd()
            and gone >= set(folder.iterdir())
        ):
            gone.add(folder)
    return gone - removed


def edits_for(spec: Spec, suite: Suite, results: Path, leases: ExitStack) -> Edits:
    """The records in `results` may be committed, and are no part of any side. That folder may also hold code."""
    revision = spec.revision if spec.revision and spec.revision.has_code else None
    if not revision and not spec.rewritten:
        return Edits(rival=suite.rivals.get(spec.program))
    folder = Path(leases.enter_context(tempfile.TemporaryDirectory(prefix="jaxperf-edits-")))
    files = {file: text for file, text in spec.rewritten.items() if os.path.isfile(file)}
    new, removed = folder / edits.NEW, set(map(Path, files))
    for tree, paths in _replacements(revision, suite, results / "records") if revision else ():
        tree.export(paths & tree.files().keys(), Path(f"{new}{tree.top}"))
        removed |= {tree.top / path for path in paths}
    for file, text in files.items():
        Path(f"{new}{file}").parent.mkdir(parents=True, exist_ok=True)
        Path(f"{new}{file}").write_text(text, "utf-8", newline="")
    for path in (path for path in removed if path.suffix == ".py" and path.is_file()):
        (old := Path(f"{folder / edits.OLD}{path}")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, old)
    # Otherwise only the side that is on disk would have bytecode.
    code = (revision.tree.top / path for path in Tree(revision.tree.top).files()) if revision else ()
    removed |= set(
        filter(Path.is_dir, {path.parent / "__pycache__" for path in code if path.suffix == ".py"})
    )
    written = [f"/{path.relative_to(new)}" for path in new.rglob("*") if path.is_symlink() or path.is_file()]
    if revision:
        kept = {above for path in written for above in Path(path).parents}
        removed |= _emptied(removed, revision.tree.top) - kept
    (folder / edits.PLAN).write_text(json.dumps([sorted(map(str, removed)), written]))
    contents = {}
    for entry in (entry for entry in suite.entries if entry.source and entry.source.content is not None):
        if entry.source and str(entry.source.path) in written:
            source = entry.form.read(Path(f"{new}{entry.source.path}"))
            contents[entry.address["file"]] = source and source.content
        elif entry.source and len(files) < len(spec.rewritten):
            contents[entry.address["file"]] = entry.form.with_parts_rewritten(entry.source, spec.rewritten)
    return Edits(folder, contents, suite.rivals.get(spec.program), is_a_cure=bool(spec.rewritten))


def suite_in(tree: Tree | None, options: Options) -> Suite | None:
    """Return the suite as a commit has it, where that is not as it lies on disk."""
    if not (tree and tree.commit and options.suite):
        return None
    location, colon, part = str(options.suite).partition(":")
    within = os.path.relpath(Path(location).resolve(), tree.top)
    paths = [path for path in tree.files() if Path(path).is_relative_to(within)]
    if not paths or not any(Path(path).is_relative_to(within) for path in tree.differing(Tree(tree.top))):
        return None
    with tree.checked_out() as clone:
        there = f"{clone / within}{colon}{part}"
        suite = open_suite(there, options.script_args, options.form, options.timeout, options.loop)
        return suite.moved_to(tree.top / suite.root.relative_to(clone))


def line_numbers(specs: Sequence[Spec], suite: Suite, file: str) -> dict[int, int] | None:
    """Return the number in head of each of base's lines in a file, or None if both sides have the same file."""
    trees = [spec.revision.tree for spec in specs if spec.revision]
    if (
        len(trees) != 2
        or not Path(file).is_relative_to(top := trees[0].top)
        or Division(suite, top).is_shared(file)
    ):
        return None
    old, new = (tree.read(os.path.relpath(file, top)) for tree in trees)
    return (
        edits.aligned(*(text.decode(errors="replace").split("\n") for text in (old, new)))
        if old and new
        else None
    )


def varying(specs: Sequence[Spec], suite: Suite) -> set[str]:
    """Return the files that come from each revision. Along a history they are the axis, and no input of a curve."""
    if not (trees := [spec.revision.tree for spec in specs if spec.revision]):
        return set()
    division = Division(suite, top := trees[0].top)
    tracked = set().union(*(tree.tracked() for tree in (Tree(top), *trees)))
    return {str(top / path) for path in tracked if not division.is_shared(path)}


def refuse_in_place(specs: Sequence[Spec]) -> None:
    if any(spec.rewritten or (spec.revision and spec.revision.has_code) for spec in specs):
        raise JaxperfError(
            "Another revision can run only in a private view of your folder. Leave out --in-place."
        )
