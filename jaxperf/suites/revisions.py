"""What a suite takes from each revision of the user's repository, and what stays the same on every side."""

import ast
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxperf.errors import JaxperfError
from jaxperf.options import Options
from jaxperf.probe import edits
from jaxperf.probe.forms import syntax
from jaxperf.probe.forms.program import ProgramForm
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.suite import Suite, SuiteFile, open_suite
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Revision, Spec

_HOME_OF_BENCHMARKS = re.compile(r"(asv_)?bench(mark)?s?|tests?|perf")


def is_the_projects(entry: SuiteFile, top: Path) -> bool:
    """Whether it is a program of the project's own, such as its trainer, and no benchmark of it."""
    path = entry.source.path if entry.source else top
    if not isinstance(entry.form, ProgramForm) or entry.form.times_itself(entry.address):
        return False
    return path.is_relative_to(top) and not any(
        map(_HOME_OF_BENCHMARKS.fullmatch, path.relative_to(top).parts[:-1])
    )


class Division:
    """Divides a repository's files into the benchmarks, which all sides share, and the project."""

    def __init__(self, suite: Suite, top: Path) -> None:
        self._top = top
        files = [entry for entry in suite.entries if entry.source and entry.source.path.is_relative_to(top)]
        self.programs = {entry.source.path for entry in files if entry.source and is_the_projects(entry, top)}
        self.benchmarks = {entry.source.path for entry in files if entry.source} - self.programs
        # The helpers and data of benchmarks lie in a folder with them.
        homes = (above for path in self.benchmarks for above in path.parents if top in above.parents)
        self.benchmarks |= {home for home in homes if _HOME_OF_BENCHMARKS.fullmatch(home.name)}

    def is_shared(self, path: str | Path) -> bool:
        return any(map((self._top / path).is_relative_to, self.benchmarks))


@dataclass(frozen=True)
class Edits:
    """How a side's files differ from those on disk."""

    folder: Path | None = None
    """As `probe/edits.py` reads it."""
    contents: dict[str, Any] = field(default_factory=dict)
    """What takes the place of an address's `content`, by file."""


def _replacements(revision: Revision, suite: Suite, results: Path) -> Iterable[tuple[Tree, set[str]]]:
    """Return the paths at which each tree is to replace the working tree."""
    tree, top = revision.tree, revision.tree.top
    division, shared = Division(suite, top), Tree(top, revision.benchmarks_of)
    # A script that came later is a benchmark for the commits before it.
    lacking = {str(path.relative_to(top)) for path in division.programs} - tree.files().keys()
    for source, is_shared in ((tree, False), (shared, True)):
        paths = (path for path in source.differing(Tree(top)) if not (top / path).is_relative_to(results))
        own = {path for path in paths if (division.is_shared(path) or path in lacking) == is_shared}
        # Benchmarks that were never committed still run.
        yield (
            source,
            own
            if not is_shared or any(map(division.is_shared, source.files()))
            else own & source.files().keys(),
        )


def edits_for(spec: Spec, suite: Suite, results: Path, leases: ExitStack) -> Edits:
    """`results` is the folder of records, which may be committed and is no part of any side."""
    revision = spec.revision if spec.revision and spec.revision.has_code else None
    if not revision and not spec.rewritten:
        return Edits()
    folder = Path(leases.enter_context(tempfile.TemporaryDirectory(prefix="jaxperf-edits-")))
    new, removed = folder / edits.NEW, set(map(Path, spec.rewritten))
    for tree, paths in _replacements(revision, suite, results) if revision else ():
        tree.export(paths & tree.files().keys(), Path(f"{new}{tree.top}"))
        removed |= {tree.top / path for path in paths}
    for file, text in spec.rewritten.items():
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
    (folder / edits.PLAN).write_text(json.dumps([sorted(map(str, removed)), written]))
    contents = {}
    for entry in (entry for entry in suite.entries if entry.source and entry.source.content is not None):
        if entry.source and str(entry.source.path) in written:
            source = entry.form.read(Path(f"{new}{entry.source.path}"))
            contents[entry.address["file"]] = source and source.content
    return Edits(folder, contents)


def _is_the_same(path: str, trees: Sequence[Tree]) -> bool:
    """Comments and formatting do not count. Annotations do, as some libraries check them on every call."""
    old, new = (tree.read(path) for tree in trees)
    if old is None or new is None:
        return False
    with suppress(SyntaxError, ValueError, RecursionError):
        return old == new or (
            path.endswith(".py") and ast.dump(syntax.parse(old)) == ast.dump(syntax.parse(new))
        )
    return False


def changed_and_used(trees: Sequence[Tree], suite: Suite, footprint: Footprint) -> list[str]:
    """Return the project's files that differ between two trees, and that the benchmarks were seen to use."""
    top = trees[0].top
    division = Division(suite, top)
    incidental = (path for path in footprint["incidental"] if not path.endswith(".py"))
    opened = {
        *footprint["code"],
        *footprint["read"],
        *footprint["sought"],
        *incidental,
        *map(str, division.programs),
    }
    used = {os.path.relpath(spelled(path), top) for path in opened for spelled in (str, os.path.realpath)}
    listed = {os.path.relpath(path, top) for path in footprint["listed"]}
    states = [tree.files() for tree in trees]

    def is_used(path: str) -> bool:
        comes_or_goes = not all(path in side for side in states)
        if comes_or_goes and listed & set(map(str, Path(path).parents)):
            return True
        # A short run may read only a few of the files that it lists. A submodule counts with all its files.
        is_alike = os.path.dirname(path) in listed and not path.endswith((".py", ".md", ".rst"))
        return path in used or is_alike or any(one.startswith(f"{path}/") for one in used)

    differing = (path for path in trees[0].differing(trees[1]) if not division.is_shared(path))
    return sorted(path for path in differing if is_used(path) and not _is_the_same(path, trees))


def suite_in(tree: Tree | None, options: Options) -> Suite | None:
    """Return the suite as a commit has it, where that is not as it lies on disk."""
    if not (tree and tree.commit and options.suite):
        return None
    location, colon, part = str(options.suite).partition(":")
    within = os.path.relpath(Path(location).resolve(), tree.top)
    paths = [path for path in tree.files() if Path(path).is_relative_to(within)]
    if not paths or not any(Path(path).is_relative_to(within) for path in tree.differing(Tree(tree.top))):
        return None
    with tree.checked_out(()) as clone:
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
