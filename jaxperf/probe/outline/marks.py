"""Marks the loops of the user's files as they are compiled, so that a listener hears each pass begin."""

import ast
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from jaxperf.probe import edits, jitted, own_code

# Marked code may be pickled and sent to another process, so it names nothing but what it can import.
_LISTENER = f"__import__({__name__!r}, None, None, ('listener',)).listener"
OR = " or "
"""Joins the names of one loop that has moved between the sides."""
_SUSPENDS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)


class Listener:
    """Hears the loops that run on the main thread, outside tracing. A loop is called FILE:LINE."""

    def __init__(self, root: str = "", only: str | None = None) -> None:
        self.root, self.only = root, only.split(OR) if only else []
        self.headers: dict[str, str] = {}
        """The first line of each marked loop."""
        self._open: list[str | None] = []
        self._thread = threading.main_thread().ident

    def label(self, file: str, line: int) -> str:
        return edits.place_name(file, line, self.root)

    def on_entry(self, loop: str) -> None: ...

    def on_length(self, length: float) -> None:
        """Hear how many passes the loop that was just entered will make, where that is certain."""

    def on_pass(self) -> None: ...

    def on_exit(self, is_error: bool) -> None: ...

    @contextmanager
    def _running(self, loop: str | None) -> Iterator[None]:
        is_error = True
        self._open.append(loop)
        try:
            if loop:
                self.on_entry(loop)
            yield
            is_error = False
        finally:
            self._open.pop()
            if loop:
                self.on_exit(is_error)

    def _is_heard(self) -> bool:
        return threading.get_ident() == self._thread and bool(self._open and self._open[-1])

    # Marked code calls these three.

    def running(self, loop: str) -> AbstractContextManager[None]:
        if threading.get_ident() != self._thread or not self.root:
            return nullcontext()
        return self._running(None if jitted.is_tracing() else loop)

    def counting(self, items: Any) -> Any:
        if self._is_heard() and items is True:
            self.on_length(float("inf"))
        elif self._is_heard() and hasattr(type(items), "__len__"):
            try:
                self.on_length(len(items))
            except (TypeError, OverflowError, NotImplementedError):  # A wrapper of something with no length.
                return items
        return items

    def passing(self) -> None:
        if self._is_heard():
            self.on_pass()


listener = Listener()


def _call(method: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    call = ast.Call(ast.parse(f"{_LISTENER}.{method}", mode="eval").body, [], [])
    for node in ast.walk(call):
        vars(node).update(
            lineno=vars(at)["lineno"], end_lineno=vars(at)["lineno"], col_offset=0, end_col_offset=0
        )
    call.args = list(arguments)
    return call


def _may_leave(node: ast.AST, is_nested: bool = False) -> bool:
    """Whether the code in a loop can end it early."""
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not is_nested):
        return True
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("exit", "quit")):
        return True
    is_nested = is_nested or isinstance(node, ast.For | ast.While)
    return not isinstance(node, ast.FunctionDef) and any(
        _may_leave(child, is_nested) for child in ast.iter_child_nodes(node)
    )


class Marker(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def visit_Module(self, tree: ast.Module) -> ast.AST:
        # Numba compiles a function's bytecode, and could not compile the marks.
        imports = (
            ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)
        )
        if not listener.root or any("numba" in line for line in imports):
            return tree
        return ast.fix_missing_locations(self.generic_visit(tree))

    def _marked(self, loop: ast.For | ast.While) -> ast.AST:
        label, header = listener.label(self._file, loop.lineno), ast.unparse(loop).partition("\n")[0]
        self.generic_visit(loop)
        # The time between the passes of a generator's loop is its consumer's.
        if label not in (listener.only or [label]) or any(
            isinstance(node, _SUSPENDS) for node in ast.walk(loop)
        ):
            return loop
        listener.headers[label] = header
        before: list[ast.stmt] = []
        if not any(map(_may_leave, loop.body)):
            if isinstance(loop, ast.For):
                loop.iter = _call("counting", loop, loop.iter)
            elif isinstance(loop.test, ast.Constant):
                before = [ast.Expr(_call("counting", loop, ast.Constant(True)))]
        loop.body.insert(0, ast.copy_location(ast.Expr(_call("passing", loop)), loop))
        entry = ast.withitem(_call("running", loop, ast.Constant(label)))
        return ast.copy_location(ast.With([entry], [*before, loop]), loop)

    def visit_For(self, node: ast.For) -> ast.AST:
        return self._marked(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        return self._marked(node)


def compiled(source: bytes, file: str) -> CodeType:
    """Compile a file of the user's, with marks if anybody listens."""
    code = Marker(file).visit(ast.parse(source, file)) if listener.root else source
    return compile(code, file, "exec", dont_inherit=True)


def listen(chosen: Listener) -> None:
    """Mark the files that are compiled from now on. A fork of this process is not heard."""
    global listener
    listener, unmarked = chosen, SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        file = os.fspath(getattr(loader, "original", loader.path))
        name_of_file = f"{os.path.relpath(file, chosen.root)}:"
        is_wanted = any(label.startswith(name_of_file) for label in chosen.only) or not chosen.only
        if is_wanted and own_code.is_own(file):
            return compiled(loader.get_data(file), file)
        return unmarked(loader, name)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
    os.register_at_fork(after_in_child=lambda: globals().update(listener=Listener()))
