"""Finds the user's own files that a benchmark imports, so that editing one of them counts as a change."""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.forms import syntax


def has_relative_imports(tree: ast.Module) -> bool:
    return any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))


def _files_of(parts: Sequence[str], folder: Path) -> Iterator[Path]:
    """The module's file, and the __init__.py of each package on the way to it."""
    for part in parts:
        folder = folder / part
        yield from (
            path for path in (folder / "__init__.py", folder.with_name(f"{part}.py")) if path.is_file()
        )


def _imported_by(
    path: Path, tree: ast.Module, folders: Sequence[Path], installed: Collection[str]
) -> Iterator[Path]:
    for node in ast.walk(tree):
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        level, prefix = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            parts = [part for part in f"{prefix}.{alias.name}".split(".") if part]
            if level:
                yield from _files_of(parts, path.parents[min(level, len(path.parents)) - 1])
            elif parts[0] not in installed:
                yield from next(filter(None, (list(_files_of(parts, folder)) for folder in folders)), [])


def own_files(
    path: Path,
    tree: ast.Module,
    folders: Sequence[Path],
    companions: Iterable[Path],
    installed: Collection[str],
) -> dict[Path, ast.Module]:
    """Every file in `folders` that this one reaches by import statements, except packages that are `installed`."""
    found: dict[Path, ast.Module] = {}
    waiting = [*companions, *_imported_by(path, tree, folders, installed)]
    for other in waiting:
        if other != path and other not in found:
            try:
                found[other] = syntax.read_python(other).tree
            except JaxperfError:
                continue  # The benchmark fails on it, and says so.
            waiting += _imported_by(other, found[other], folders, installed)
    return found
