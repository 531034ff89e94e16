"""Tells an asv module, a `run` file and a plain script apart, without running the file."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from jaxperf.errors import JaxperfError

Form = Literal["asv", "run", "script"]

MAX_SOURCE_BYTES = 1_000_000
_BENCHMARK_NAME = re.compile(r"(time|timeraw|track|peakmem|mem)_.|(Time|Timeraw|Track|PeakMem|Mem)[A-Z_].")
_PARAMETERS = re.compile(r"^ {4}params = |\.params = |param_names|setup_cache|parameterize", re.MULTILINE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def parse(path: Path) -> ast.Module:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise JaxperfError(
            f"{path} is over {MAX_SOURCE_BYTES // 10**6} MB. Move its data into a file that it reads."
        )
    source = path.read_bytes()
    if b"\0" in source:
        raise JaxperfError(f"{path} is not UTF-8 text (it may be UTF-16). Save it as UTF-8.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, path.name)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise JaxperfError(f"{path} is not valid Python: {error}. Mend it, and save it as UTF-8.") from None


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run when the file is imported."""
    for node in nodes:
        if not _is_main_guard(node):
            yield node
            if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
                yield from _on_import(ast.iter_child_nodes(node))


def bound_names(tree: ast.Module) -> set[str]:
    names = set()
    for node in _on_import(tree.body):
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return names


def _required_arguments(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    return len(function.args.posonlyargs) + len(function.args.args) - len(function.args.defaults)


def _called(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}


def _has_benchmarks(tree: ast.Module) -> bool:
    """Whether it has benchmarks, and not just a helper such as `time_it(function)`."""
    text = ast.unparse(tree)
    if "jaxperf.probe" in text:
        return True
    guarded = any(map(_is_main_guard, tree.body))
    # A script's `params` are its model's, more often than not.
    gets_arguments = _PARAMETERS.search(text) or ("params" in bound_names(tree) and not guarded)
    ordinary = [top for top in tree.body if not _BENCHMARK_NAME.match(getattr(top, "name", ""))]
    used_here = _called(node for top in ordinary if not _is_main_guard(top) for node in ast.walk(top))
    for node in _on_import(tree.body):
        functions = [(member, 1) for member in node.body] if isinstance(node, ast.ClassDef) else [(node, 0)]
        for function, implicit in functions:
            if (
                isinstance(function, _FUNCTIONS)
                and _BENCHMARK_NAME.match(function.name)
                and (function.name not in used_here or implicit)
                and (gets_arguments or _required_arguments(function) <= implicit)
            ):
                return True
    return False


def _is_program(tree: ast.Module) -> bool:
    names = bound_names(tree)
    functions = {node.name: node for node in _on_import(tree.body) if isinstance(node, _FUNCTIONS)}
    if "run" not in names:
        return False
    if "setup" in names:
        return "setup" not in functions or not _required_arguments(functions["setup"])
    # A file that calls `run` or its own `main` as it is imported is doing its work right there.
    if _called(_on_import(tree.body)) & {"run", "main"}:
        return False
    if "run" in functions:
        return not _required_arguments(functions["run"])
    return isinstance(last := tree.body[-1], ast.Assign) and ast.unparse(last.targets[0]) == "run"


def form_of(tree: ast.Module) -> Form:
    return "asv" if _has_benchmarks(tree) else "run" if _is_program(tree) else "script"


def may_inherit_benchmarks(tree: ast.Module) -> bool:
    return any(isinstance(node, ast.ClassDef) and node.bases for node in tree.body)
