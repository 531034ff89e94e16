"""Reads Python source, and tells what a file does without running it."""

import ast
import builtins
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.probe.forms.form import Source

MAX_SOURCE_BYTES = 1_000_000
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
Function = ast.FunctionDef | ast.AsyncFunctionDef

# What a main block calls in order to time, check or show a result. None of it is work of its own.
_BOOKKEEPING = {
    *dir(builtins),
    *("time", "perf_counter", "monotonic", "process_time", "default_timer", "timeit", "repeat", "autorange"),
    *("Timer", "block_until_ready", "devices", "default_backend", "update", "config_with_absl", "partial"),
    *(
        "append",
        "join",
        "items",
        "get",
        "split",
        "mean",
        "median",
        "std",
        "item",
        "allclose",
        "assert_allclose",
    ),
    *("ArgumentParser", "add_argument", "parse_args", "basicConfig", "info", "exit"),
}
_TEST_RUNNERS = ("unittest.main", "absltest.main", "pytest.main", "test_util.main")


def check_readable(path: Path) -> None:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise JaxperfError(
            f"{path} is over {MAX_SOURCE_BYTES // 10**6} MB. Move its data into a file that it reads."
        )
    if b"\0" in path.read_bytes():
        raise JaxperfError(f"{path} is not UTF-8 text (it may be UTF-16). Save it as UTF-8.")


def parse(code: str | bytes, name: str = "<source>") -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code, name)


def read_python(path: Path) -> Source:
    check_readable(path)
    try:
        return Source(
            path, path.read_text("utf-8-sig", errors="replace"), parse(path.read_bytes(), path.name)
        )
    except (SyntaxError, ValueError, RecursionError) as error:
        raise JaxperfError(f"{path} is not valid Python: {error}. Mend it, and save it as UTF-8.") from None


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run when the file is imported."""
    for node in nodes:
        if not is_main_guard(node):
            yield node
            if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
                yield from on_import(ast.iter_child_nodes(node))


def bound_names(tree: ast.Module) -> set[str]:
    names = set()
    for node in on_import(tree.body):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return names


def required_arguments(function: Function) -> int:
    return len(function.args.posonlyargs) + len(function.args.args) - len(function.args.defaults)


def last_name(node: ast.AST) -> str:
    """`c` for both `c` and `a.b.c`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def called_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {last_name(node.func) for node in nodes if isinstance(node, ast.Call)}


def imported_packages(tree: ast.Module) -> set[str]:
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module or "" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and not n.level]
    return {name.partition(".")[0] for name in names}


def main_does_more(tree: ast.Module, timed: Collection[str]) -> bool:
    """Whether the main block does work besides calling the functions named `timed` and showing the outcome."""
    bodies: dict[str, list[ast.stmt]] = {}
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS):
            bodies.setdefault(node.name, []).extend(node.body)
        elif isinstance(node, ast.ClassDef):
            members = {member.name: member.body for member in node.body if isinstance(member, FUNCTIONS)}
            bodies[node.name] = [] if members.keys() & timed else members.get("__init__", [])
    visited = set(timed)

    def works(node: ast.AST, shown: bool) -> bool:
        """Within what is `shown`, or passed to timed code, only the file's own functions count as work."""
        if isinstance(node, ast.Call):
            name = last_name(node.func)
            if ast.unparse(node.func).endswith(_TEST_RUNNERS):
                return False
            if name in timed:
                return works(node.func, shown)
            if name in bodies and name not in visited:
                visited.add(name)
                if any(works(statement, False) for statement in bodies[name]):
                    return True
            elif not (name in visited or name in _BOOKKEEPING or shown):
                return True
            shown = shown or name == "print"
        return any(
            works(child, shown or isinstance(node, ast.Assert)) for child in ast.iter_child_nodes(node)
        )

    return any(works(node, False) for node in tree.body if is_main_guard(node))
