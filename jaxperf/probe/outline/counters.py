"""Reads how a loop counts, so that its later passes can be told apart, and reached, without running the earlier ones.

In `for step in range(100_000)`, a test such as `step % 2000 == 0` sorts the passes into two kinds. Setting `step` then
makes the next pass one of either kind.
"""

import ast
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

# Reading these changes nothing, so they may be worked out more often than the program does.
_HARMLESS = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare)
_ORDERS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
# Beyond so many passes, the kinds are taken to come as often as they do in these.
_MOST_PASSES_SORTED = 2_000_000
_MOST_TESTS = 16

Loop = ast.For | ast.While


def _name_of(node: ast.AST) -> str:
    """Return `step` or `self.step` for such a node, and an empty text for any other."""
    if isinstance(node, ast.Attribute) and (owner := _name_of(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _names(node: ast.AST) -> set[str]:
    return set(map(_name_of, ast.walk(node))) - {""}


def _assigned(nodes: list[ast.stmt]) -> list[str]:
    named = (one for node in nodes for one in ast.walk(node) if _name_of(one))
    return [_name_of(one) for one in named if not isinstance(vars(one)["ctx"], ast.Load)]


def _targets(loop: Loop) -> set[str]:
    return _names(loop.target) if isinstance(loop, ast.For) else set()


def _is_harmless(node: ast.expr) -> bool:
    return all(isinstance(one, _HARMLESS) for one in ast.walk(node) if isinstance(one, ast.expr))


def _compiled(source: str, counters: Container[str] = ()) -> CodeType:
    """A counter such as `self.step` becomes one name, so that it can be given a value without touching `self`."""

    class AsNames(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            return (
                ast.Name(name, ast.Load())
                if (name := _name_of(node)) in counters
                else self.generic_visit(node)
            )

    tree = AsNames().visit(ast.parse(source, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<loop counter>", "eval")


def called_name(node: ast.expr) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) and node.args else ""


def is_a_call_of(node: ast.expr, *names: str) -> bool:
    """The whole name must fit, as a library may have a method of the same name that does something else."""
    return isinstance(node, ast.Call) and _name_of(node.func) in names


def may_leave(node: ast.AST, is_nested: bool = False) -> bool:
    """Whether the code in a loop can end it early."""
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not is_nested):
        return True
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("exit", "quit")):
        return True
    is_nested = is_nested or isinstance(node, ast.For | ast.While)
    return not isinstance(node, ast.FunctionDef) and any(
        may_leave(child, is_nested) for child in ast.iter_child_nodes(node)
    )


def _counter_of_header(loop: Loop) -> dict[str, str]:
    """Return the name that `range` or `enumerate` counts, with its stride."""
    if not isinstance(loop, ast.For):
        return {}
    items: Any = loop.iter
    while "tqdm" in called_name(items):
        items = items.args[0]
    target: Any = loop.target
    stride: ast.expr
    if is_a_call_of(items, "zip") and items.args and isinstance(target, ast.Tuple):
        items, target = items.args[0], target.elts[0]
    if called_name(items) == "enumerate" and isinstance(target, ast.Tuple):
        target, stride = target.elts[0], ast.Constant(1)
    elif called_name(items) in ("range", "trange"):
        stride = items.args[2] if len(items.args) > 2 else ast.Constant(1)
    elif is_a_call_of(items, "count", "itertools.count"):
        stride = items.args[1] if len(items.args) > 1 else ast.Constant(1)
    else:
        return {}
    return {target.id: ast.unparse(stride)} if isinstance(target, ast.Name) and _is_harmless(stride) else {}


def _increments(loop: Loop) -> dict[str, ast.AugAssign]:
    """Return the statements such as `step += 1` that every pass makes, for names that nothing else sets."""
    assigned = _assigned(loop.body)
    return {
        name: one
        for one in loop.body
        if isinstance(one, ast.AugAssign) and isinstance(one.op, ast.Add) and (name := _name_of(one.target))
        if isinstance(one.value, ast.Constant) and type(one.value.value) is int and one.value.value > 0
        if assigned.count(name) == 1
        and (_names(one.target) - {name}).isdisjoint([*assigned, *_targets(loop)])
    }


def bound_of(loop: ast.While) -> str | None:
    """For `while step < n` with `step += 1`, return the arguments of `Listener.counting_to`, as code."""
    match loop.test:
        case ast.Compare(counter, [ast.Lt() | ast.LtE() as order], [end]) if _is_harmless(end):
            name = _name_of(counter)
            skips = any(isinstance(node, ast.Continue) for node in ast.walk(loop))
            if (
                (step := _increments(loop).get(name))
                and not skips
                and not _names(end) & {*_assigned(loop.body)}
            ):
                return f"{name}, {ast.unparse(end)}, {ast.unparse(step.value)}, {isinstance(order, ast.LtE)}"
    return None


def _comparisons(statement: ast.stmt) -> Iterator[ast.expr]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Compare):
            for left, order, right in zip(
                [node.left, *node.comparators], node.ops, node.comparators, strict=False
            ):
                if isinstance(order, _ORDERS):
                    yield ast.Compare(left, [order], [right])
        elif isinstance(node, ast.If | ast.IfExp):  # As in `if not step % 100`.
            test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
            if isinstance(test, ast.BinOp):
                yield test


def _exit_test(statement: ast.stmt) -> ast.expr | None:
    """Return the test of a statement such as `if step >= last: break`."""
    match statement:
        case ast.If(test, [*_, ast.Break() | ast.Return()], []) if _is_harmless(test):
            return test
    return None


Test = tuple[CodeType, frozenset[str]]
"""It depends only on counters and on settings. With it come the counters that the pass has raised by then."""


@dataclass(frozen=True)
class Counters:
    strides: dict[str, CodeType]
    """For each name that counts passes: by how much."""
    tests: list[Test]
    exits: list[Test] | None
    """The tests on which the loop's own code ends it, or None if it can end for another reason too."""
    passed_on: frozenset[str]
    """The counters that other functions may test too: those that the loop gives to one, and attributes."""

    @classmethod
    def of(cls, loop: Loop) -> "Counters":
        assigned, increments = set(_assigned(loop.body)), _increments(loop)
        strides = {name: stride for name, stride in _counter_of_header(loop).items() if name not in assigned}
        strides |= {name: ast.unparse(one.value) for name, one in increments.items()}
        varying = (assigned | _targets(loop)) - strides.keys()
        tests: dict[tuple[str, frozenset[str]], None] = {}
        exits: list[Test | None] = (
            [] if isinstance(loop, ast.For) or isinstance(loop.test, ast.Constant) else [None]
        )

        def is_of_counters(test: ast.expr) -> bool:
            return _is_harmless(test) and bool(_names(test) & strides.keys()) and not _names(test) & varying

        for statement in loop.body:
            raised = frozenset(name for name, one in increments.items() if one.lineno < statement.lineno)
            for test in filter(is_of_counters, _comparisons(statement)):
                tests[ast.unparse(test), raised] = None
            if may_leave(statement):
                last = _exit_test(statement)
                exits.append(
                    (_compiled(ast.unparse(last), strides), raised) if last and is_of_counters(last) else None
                )
        calls = (
            node for statement in loop.body for node in ast.walk(statement) if isinstance(node, ast.Call)
        )
        in_calls = {name for call in calls for name in _names(call)}
        passed_on = {name for name in strides if name in in_calls or "." in name}
        used = passed_on | {name for source, _ in tests for name in _names(ast.parse(source))}
        return cls(
            {name: _compiled(stride) for name, stride in strides.items() if name in used},
            [(_compiled(source, strides), raised) for source, raised in list(tests)[:_MOST_TESTS]],
            None if None in exits else list(filter(None, exits)),
            frozenset(passed_on),
        )

    def with_tests(self, sources: Iterable[str]) -> "Counters":
        """Add tests that were found outside the loop. They are in terms of the counters as a pass begins."""
        added = [(_compiled(source, self.strides), frozenset[str]()) for source in sources]
        return replace(self, tests=[*self.tests, *added][:_MOST_TESTS])


class Schedule:
    """The passes of one run of a loop, numbered from zero."""

    def __init__(self, counters: Counters, variables: Mapping[str, Any], now: int, length: int) -> None:
        """`variables` are the program's at the start of pass number `now`."""
        self._counters, self._variables, self._now, self._length = counters, dict(variables), now, length
        self._lines: dict[str, tuple[int, int]] = {}
        """Each counter's value now, and its stride."""
        for name, code in counters.strides.items():
            with suppress(Exception):
                line = eval(name, self._variables), eval(code, self._variables)
                if all(type(number) is int for number in line):
                    self._lines[name] = line

    def counters_in(self, number: Any) -> dict[str, Any]:
        return {name: value + (number - self._now) * stride for name, (value, stride) in self._lines.items()}

    def _answers(self, tests: list[Test], passes: int) -> Iterator[Any]:
        """Yield what each test answers in each of the first passes. One that cannot be worked out is never true."""
        import numpy as np

        numbers = np.arange(min(passes, self._now + _MOST_PASSES_SORTED))
        before, after = self.counters_in(numbers), self.counters_in(numbers + 1)
        for code, raised in tests:
            counters, answers = before | {name: after[name] for name in raised & after.keys()}, None
            # The program may guard the test, as in `if every and step % every == 0`.
            with suppress(Exception), np.errstate(all="ignore"):
                answers = eval(code, self._variables | counters)
            yield answers != 0 if type(answers) is np.ndarray else np.zeros(len(numbers), bool)

    def passes_before_an_exit(self) -> int | None:
        """Return how many whole passes the loop makes before one of its own tests ends it, if any does."""
        coming = (one[self._now :] for one in self._answers(self._counters.exits or [], sys.maxsize))
        return min((self._now + int(one.argmax()) for one in coming if one.any()), default=None)

    def _marks(self) -> Any:
        """Return a number for each pass, which is the same for passes that answer every test alike."""
        import numpy as np

        marks = np.zeros(min(self._length, self._now + _MOST_PASSES_SORTED), np.uint16)
        for bit, answers in enumerate(self._answers(self._counters.tests, self._length)):
            marks |= answers.astype(np.uint16) << np.uint16(bit)
        return marks

    def kinds(self, watched: int = 0) -> list[tuple[Any, float]]:
        """Return the numbers of the passes to come, kind by kind, each with how many there are.

        Kinds that occur among the first `watched` passes are left out.
        """
        left = self._length - self._now
        if not self._lines:
            return [] if watched else [(range(self._now, self._length), left)]
        import numpy as np

        marks = self._marks()
        coming, is_seen = marks[self._now :], np.bincount(marks[:watched], minlength=1 << _MOST_TESTS) > 0
        kinds = (
            np.flatnonzero(coming == mark)
            for mark in np.flatnonzero(np.bincount(coming))
            if not is_seen[mark]
        )
        return [(numbers + self._now, len(numbers) * left / len(coming)) for numbers in kinds]
