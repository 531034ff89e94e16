"""Marks the loops of the user's files as they are compiled, so that a listener hears each pass begin."""

import ast
import math
import operator
import os
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any, Protocol, cast

from jaxperf.probe import edits, jax_internals, own_code
from jaxperf.probe.outline.counters import Counters, Loop, bound_of, is_a_call_of, may_leave
from jaxperf.probe.outline.overhearing import OverheardNumber

# Marked code may be pickled and sent to another process, so it names nothing but what it can import.
_LISTENER = f"__import__({__name__!r}, None, None, ('listener',)).listener"
OR = " or "
"""Joins the names of one loop that has moved between the sides."""
_SUSPENDS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)


@dataclass(eq=False)
class LoopRun:
    """One run of a loop, from its first pass to its last."""

    label: str
    counters: Counters
    length: float | None = None
    """How many passes it will make, where that is certain."""
    most: int | None = None
    """It has items for no more passes than this, but may end sooner."""
    begun: int = 0
    """The passes that have begun."""
    is_cut: bool = False
    """It is to end here."""
    moved: dict[str, int] | None = None
    """Set once the loop is out of its own order: the counters' values for the pass that is beginning."""
    started: float = field(default_factory=time.perf_counter)
    followed: dict[str, dict[int, int]] = field(default_factory=dict)
    """The values of each followed number, by pass. Only a pilot needs them."""


def _length_of(items: Any) -> int | None:
    with suppress(TypeError, OverflowError, NotImplementedError):  # A wrapper may have no length.
        return len(items)
    return None


class Pilot(Protocol):
    """Takes over the loops of a program that is to end early."""

    def steer(self, run: LoopRun, frame: FrameType) -> None:
        """Called as a pass is about to begin. It may set `is_cut` or `moved`."""

    def leave(self, run: LoopRun) -> None: ...


class Listener:
    """Hears the loops that run on the main thread, outside tracing. A loop is called FILE:LINE."""

    def __init__(self, root: str = "", only: Collection[str] | None = None) -> None:
        self.root, self.only = root, only
        self.headers: dict[str, str] = {}
        """The first line of each marked loop."""
        self.counters: dict[str, Counters] = {}
        self.pilot: Pilot | None = None
        self._open: list[LoopRun | None] = []
        self._thread = threading.main_thread().ident

    def label(self, file: str, line: int) -> str:
        return edits.place_name(file, line, self.root)

    @property
    def open_loops(self) -> list[LoopRun]:
        return [run for run in self._open if run]

    def prepare(self, tree: ast.Module, file: str) -> None:
        """See a file of the user's before its loops are marked."""

    def on_entry(self, run: LoopRun) -> None: ...

    def on_pass(self, run: LoopRun) -> None: ...

    def on_exit(self, run: LoopRun, is_error: bool) -> None: ...

    @contextmanager
    def _running(self, run: LoopRun | None) -> Iterator[None]:
        is_error = True
        self._open.append(run)
        try:
            if run:
                self.on_entry(run)
            yield
            is_error = False
        finally:
            self._open.pop()
            if run and self.pilot and not is_error:
                self.pilot.leave(run)
            if run:
                self.on_exit(run, is_error)

    def _heard(self) -> LoopRun | None:
        return self._open[-1] if self._open and threading.get_ident() == self._thread else None

    # Marked code calls the rest.

    def running(self, label: str) -> AbstractContextManager[None]:
        if threading.get_ident() != self._thread or not self.root:
            return nullcontext()
        return self._running(None if jax_internals.is_tracing() else LoopRun(label, self.counters[label]))

    def counting(self, items: Any) -> Any:
        if (run := self._heard()) and items is True:
            run.length = math.inf
        elif run:
            run.length = _length_of(items)
        return items

    def bounding(self, items: Any) -> Any:
        if (run := self._heard()) and (length := _length_of(items)) is not None:
            run.most = length if run.most is None else min(run.most, length)
        return items

    def bounding_at(self, stop: Any) -> Any:
        if type(stop) is int:
            self.bounding(range(stop))
        return stop

    def counting_to(self, first: Any, end: Any, stride: int, includes_end: bool) -> None:
        if type(first) is type(end) is int:
            self.counting(range(first, end + includes_end, stride))

    def passing(self) -> bool:
        """Returns whether the pass is to be changed."""
        if not (run := self._heard()):
            return False
        self.on_pass(run)
        if self.pilot:
            self.pilot.steer(run, sys._getframe(1))
        run.begun += 1
        return run.is_cut or run.moved is not None

    def beginning(self, block: int) -> None:
        """Only code that `prepare` has marked calls this."""

    def is_cut(self) -> bool:
        return bool((run := self._heard()) and run.is_cut)

    def is_moved(self) -> bool:
        return bool((run := self._heard()) and run.moved is not None)

    def following(self, name: str, value: Any) -> Any:
        if not self.pilot or not (run := self._heard()):
            return value
        if run.moved is None:
            with suppress(TypeError):  # It is no whole number.
                run.followed.setdefault(name, {})[run.begun - 1] = operator.index(value)
        return self.moved(name, value)

    def counting_down(self, name: str, comparison: str, left: Any, right: Any) -> bool:
        is_due = bool(getattr(operator, comparison)(left, right))
        if not (run := self._heard()):
            return is_due
        (countdown := run.counters.countdowns[name]).note(
            left, right, is_due, time.perf_counter() - run.started
        )
        number = self.following(name, countdown.passes)
        return number % countdown.period == 0 if countdown.period and name in (run.moved or ()) else is_due

    def moved(self, name: str, value: Any) -> Any:
        run = self._heard()
        plain = int(value) if isinstance(value, OverheardNumber) else value
        return run.moved.get(name, plain) if run and run.moved else plain


listener = Listener()


def statements(source: str, at: ast.AST) -> list[ast.stmt]:
    """Parse code of ours, in which LISTENER is the listener, and place it on the line of a node."""
    tree = ast.parse(source.replace("LISTENER.", f"{_LISTENER}."))
    for node in ast.walk(tree):
        vars(node).update(
            lineno=vars(at)["lineno"], end_lineno=vars(at)["lineno"], col_offset=0, end_col_offset=0
        )
    return tree.body


def _call(method: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    call: ast.Call = vars(statements(f"LISTENER.{method}()", at)[0])["value"]
    call.args = list(arguments)
    return call


def _reporting(items: Any, method: str, loop: Loop) -> ast.expr:
    """Return the same items, but with a call of the listener around those whose length is the loop's."""
    is_a_slice = is_a_call_of(items, "islice", "itertools.islice") and len(items.args) == 2
    arguments = items.args if is_a_slice or is_a_call_of(items, "enumerate", "zip") else []
    if not arguments or any(isinstance(one, ast.Starred) for one in arguments):
        return _call(method, loop, items)
    if is_a_slice:
        items.args = [_reporting(arguments[0], "bounding", loop), _call("bounding_at", loop, arguments[1])]
    elif is_a_call_of(items, "zip"):
        items.args = [_reporting(one, "bounding", loop) for one in items.args]
    else:
        items.args[0] = _reporting(items.args[0], method, loop)
    return cast(ast.expr, items)


def _mark_length(loop: Loop) -> list[ast.stmt]:
    """Make the loop report its length. Returns any statement that must come before it for that."""
    may_end_sooner = any(map(may_leave, loop.body))
    if isinstance(loop, ast.For):
        loop.iter = _reporting(loop.iter, "bounding" if may_end_sooner else "counting", loop)
    elif may_end_sooner:
        return []
    elif isinstance(loop.test, ast.Constant):
        return statements("LISTENER.counting(True)", loop)
    elif bound := bound_of(loop):
        return statements(f"LISTENER.counting_to({bound})", loop)
    return []


def _mark_tests(counters: Counters) -> None:
    """Let the listener hear, and answer, the tests that no counter decides."""
    for name, remainder in counters.followed.items():
        remainder.left = _call("following", remainder, ast.Constant(name), remainder.left)
    for name, countdown in counters.countdowns.items():
        test, names = countdown.test, map(ast.Constant, (name, countdown.comparison))
        test.left = _call("counting_down", test, *names, test.left, *test.comparators)
        test.ops, test.comparators = [ast.Is()], [ast.Constant(True)]


class _Marker(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def _marked(self, loop: Loop) -> ast.AST:
        label = listener.label(self._file, loop.lineno)
        # The time between the passes of a generator's loop is its consumer's.
        if (listener.only is not None and label not in listener.only) or any(
            isinstance(node, _SUSPENDS) for node in ast.walk(loop)
        ):
            return self.generic_visit(loop)
        listener.headers[label] = ast.unparse(loop).partition("\n")[0]
        counters = listener.counters[label] = Counters.of(loop)
        before = _mark_length(loop)
        _mark_tests(counters)
        self.generic_visit(loop)
        moves = "".join(f"\n {name} = LISTENER.moved({name!r}, {name})" for name in counters.strides)
        loop.body[:0] = statements(f"if LISTENER.passing():\n if LISTENER.is_cut(): break{moves}", loop)
        if isinstance(loop, ast.While) and moves:  # A visit to its last pass must not end it.
            loop.test = ast.BoolOp(ast.Or(), [loop.test, _call("is_moved", loop)])
        entry = ast.withitem(_call("running", loop, ast.Constant(label)))
        return ast.copy_location(ast.With([entry], [*before, loop]), loop)

    def visit_For(self, node: ast.For) -> ast.AST:
        return self._marked(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        return self._marked(node)


def marked(tree: ast.Module, file: str) -> ast.Module:
    """Mark the user's code, if anybody listens."""
    imports = (ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    # Numba compiles a function's bytecode, and could not compile the marks.
    if listener.root and not any("numba" in line for line in imports):
        listener.prepare(tree, file)
        ast.fix_missing_locations(_Marker(file).visit(tree))
    return tree


def compiled(source: bytes, file: str) -> CodeType:
    code = marked(ast.parse(source, file), file) if listener.root else source
    return compile(code, file, "exec", dont_inherit=True)


def listen(chosen: Listener) -> None:
    """Mark the files that are compiled from now on. A fork of this process is not heard."""
    global listener
    listener, unmarked = chosen, SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        file = os.fspath(getattr(loader, "original", loader.path))
        name_of_file = f"{edits.file_name(file, chosen.root)}:"
        is_wanted = chosen.only is None or any(label.startswith(name_of_file) for label in chosen.only)
        if is_wanted and own_code.is_own(file):
            return compiled(loader.get_data(file), file)
        return unmarked(loader, name)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
    os.register_at_fork(after_in_child=lambda: globals().update(listener=Listener()))
