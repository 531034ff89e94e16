"""Reads how a loop counts, so that its later passes can be told apart, and reached, without running the earlier ones.

In `for step in range(100_000)`, a test such as `step % 2000 == 0` sorts the passes into two kinds. Setting `step` then
makes the next pass one of either kind. A number such as `state.step`, which cannot be set, is followed instead: two
passes show how it rises, and its test is then given another value.
"""

import ast
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any, NamedTuple

from jaxperf.probe.outline.countdowns import Countdown, countdown_tests
from jaxperf.probe.outline.names import name_of, names_in

# Reading these changes nothing, so they may be worked out more often than the program does.
_HARMLESS = (
    ast.Name,
    ast.Constant,
    ast.Attribute,
    ast.Subscript,
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.Tuple,
    ast.List,
    ast.Set,
)
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn)
MOST_TESTS = 16
IS_AMONG = "<in>"
"""The name of the function that a compiled test calls in place of `in`, which cannot answer for many passes at once."""

Loop = ast.For | ast.While


def _assigned(nodes: list[ast.stmt]) -> list[str]:
    named = (one for node in nodes for one in ast.walk(node) if name_of(one))
    return [name_of(one) for one in named if not isinstance(vars(one)["ctx"], ast.Load)]


def _targets(loop: Loop) -> set[str]:
    return names_in(loop.target) if isinstance(loop, ast.For) else set()


def _is_harmless(node: ast.expr) -> bool:
    return all(isinstance(one, _HARMLESS) for one in ast.walk(node) if isinstance(one, ast.expr))


def _compiled(source: str, counters: Container[str] = ()) -> CodeType:
    """A counter such as `self.step` becomes one name, so that it can be given a value without touching `self`."""

    class ForManyPasses(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            return (
                ast.Name(name, ast.Load())
                if (name := name_of(node)) in counters
                else self.generic_visit(node)
            )

        def visit_Compare(self, node: ast.Compare) -> ast.AST:
            self.generic_visit(node)
            if not isinstance(node.ops[0], ast.In | ast.NotIn):
                return node
            among = ast.Call(ast.Name(IS_AMONG, ast.Load()), [node.left, node.comparators[0]], [])
            return among if isinstance(node.ops[0], ast.In) else ast.UnaryOp(ast.Invert(), among)

    tree = ForManyPasses().visit(ast.parse(source, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<loop counter>", "eval")


def called_name(node: ast.expr) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) and node.args else ""


def is_a_call_of(node: ast.expr, *names: str) -> bool:
    """The whole name must fit, as a library may have a method of the same name that does something else."""
    return isinstance(node, ast.Call) and name_of(node.func) in names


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
        if isinstance(one, ast.AugAssign) and isinstance(one.op, ast.Add) and (name := name_of(one.target))
        if isinstance(one.value, ast.Constant) and type(one.value.value) is int and one.value.value > 0
        if assigned.count(name) == 1
        and (names_in(one.target) - {name}).isdisjoint([*assigned, *_targets(loop)])
    }


def bound_of(loop: ast.While) -> str | None:
    """For `while step < n` with `step += 1`, return the arguments of `Listener.counting_to`, as code."""
    match loop.test:
        case ast.Compare(counter, [ast.Lt() | ast.LtE() as order], [end]) if _is_harmless(end):
            name = name_of(counter)
            skips = any(isinstance(node, ast.Continue) for node in ast.walk(loop))
            if (
                (step := _increments(loop).get(name))
                and not skips
                and not names_in(end) & {*_assigned(loop.body)}
            ):
                return f"{name}, {ast.unparse(end)}, {ast.unparse(step.value)}, {isinstance(order, ast.LtE)}"
    return None


def _comparisons(statement: ast.stmt) -> Iterator[ast.expr]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Compare):
            for left, order, right in zip(
                [node.left, *node.comparators], node.ops, node.comparators, strict=False
            ):
                if isinstance(order, _COMPARISONS):
                    yield ast.Compare(left, [order], [right])
        elif isinstance(node, ast.If | ast.IfExp):  # As in `if not step % 100`.
            test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
            if isinstance(test, ast.BinOp):
                yield test


def _own_comparisons(loop: Loop) -> Iterator[ast.expr]:
    """Yield those that are not within another loop or a function."""
    apart = ast.For | ast.While | ast.FunctionDef | ast.Lambda | ast.ListComp | ast.GeneratorExp
    inner = (node for statement in loop.body for node in ast.walk(statement) if isinstance(node, apart))
    within = {part for node in inner for part in ast.walk(node)}
    for test in (test for statement in loop.body for test in _comparisons(statement)):
        if _left_side(test) not in within:
            yield test


def _left_side(test: ast.expr) -> ast.expr:
    return test.left if isinstance(test, ast.Compare) else test


def _is_made_of(number: ast.expr, counters: Collection[str]) -> bool:
    match number:
        case ast.BinOp(left, _, right):
            return _is_made_of(left, counters) and _is_made_of(right, counters)
    return isinstance(number, ast.Constant) or name_of(number) in counters


def _following(test: ast.expr, name: str, counters: Collection[str]) -> ast.expr | None:
    """For a test such as `state.step % n == 0`, whose number is not made of counters alone, return it for a name."""
    match _left_side(test):
        case ast.BinOp(number, ast.Mod(), period) if not _is_made_of(number, counters):
            remainder = ast.BinOp(ast.Name(name), ast.Mod(), period)
            if isinstance(test, ast.Compare):
                return ast.Compare(remainder, test.ops, test.comparators)
            return remainder
    return None


def _exit_test(statement: ast.stmt) -> ast.expr | None:
    """Return the test of a statement such as `if step >= last: break`."""
    match statement:
        case ast.If(test, [*_, ast.Break() | ast.Return()], []) if _is_harmless(test):
            return test
    return None


class CounterTest(NamedTuple):
    """A test that depends only on counters and on settings."""

    code: CodeType
    counters: frozenset[str]
    """Those that it reads."""
    raised: frozenset[str]
    """Those that the pass has raised by then."""
    followed_as: str = ""
    """If that number is seen to rise, its test replaces this one, which takes the `epoch` in it for a setting."""

    @classmethod
    def of(
        cls, source: str, counters: Collection[str], raised: frozenset[str] = frozenset()
    ) -> "CounterTest":
        return cls(_compiled(source, counters), frozenset(names_in(ast.parse(source)) & {*counters}), raised)


@dataclass(frozen=True)
class Counters:
    strides: dict[str, CodeType]
    """For each name that counts passes: by how much."""
    tests: list[CounterTest]
    exits: list[CounterTest] | None
    """The tests on which the loop's own code ends it, or None if it can end for another reason too."""
    followed: dict[str, Any]
    """The remainders of numbers that are no counters, each under the name by which the tests know its number."""
    countdowns: dict[str, Countdown]
    """Each is followed too, as a number that counts how often its test is made."""

    @classmethod
    def of(cls, loop: Loop) -> "Counters":
        assigned, increments = set(_assigned(loop.body)), _increments(loop)
        strides = {name: stride for name, stride in _counter_of_header(loop).items() if name not in assigned}
        strides |= {name: ast.unparse(one.value) for name, one in increments.items()}
        varying = (assigned | _targets(loop)) - strides.keys()

        def is_of_counters(test: ast.expr) -> bool:
            return (
                _is_harmless(test) and bool(names_in(test) & strides.keys()) and not names_in(test) & varying
            )

        tests: dict[tuple[str, frozenset[str]], CounterTest] = {}
        followed: dict[ast.expr, str] = {}
        for test in _own_comparisons(loop):
            its_test = _following(test, name := f"_followed_{len(followed)}", strides)
            if its_test and _is_harmless(its_test) and not names_in(its_test) & {*varying, *strides}:
                followed[_left_side(test)], source = name, ast.unparse(its_test)
                tests[source, frozenset()] = CounterTest.of(source, [name])
        countdowns = {
            f"_countdown_{test.lineno}_{test.col_offset}": Countdown(test)
            for test in countdown_tests(loop.body)
        }
        for name in countdowns:
            tests[name, frozenset()] = CounterTest.of(f"{name} % {name}_period == 0", [name])
        exits, has_other_exits = [], isinstance(loop, ast.While) and not isinstance(loop.test, ast.Constant)
        for statement in loop.body:
            raised = frozenset(name for name, one in increments.items() if one.lineno < statement.lineno)
            for test in filter(is_of_counters, _comparisons(statement)):
                plain = CounterTest.of(source := ast.unparse(test), strides, raised)
                tests[source, raised] = plain._replace(followed_as=followed.get(_left_side(test), ""))
            if (last := _exit_test(statement)) and is_of_counters(last):
                exits.append(CounterTest.of(ast.unparse(last), strides, raised))
            else:
                has_other_exits |= may_leave(statement)
        return cls(
            {name: _compiled(stride) for name, stride in strides.items()},
            list(tests.values())[:MOST_TESTS],
            None if has_other_exits else exits,
            {name: remainder for remainder, name in followed.items()},
            countdowns,
        )

    def periods(self, seconds_of_a_pass: float) -> dict[str, int | None]:
        """Return the variables that the tests of the countdowns read."""
        return {f"{name}_period": one.find_period(seconds_of_a_pass) for name, one in self.countdowns.items()}

    def with_tests(self, sources: Iterable[str]) -> "Counters":
        """Add those of these overheard tests that read one of its counters."""
        added = (CounterTest.of(source, self.strides) for source in sources)
        return replace(self, tests=[*self.tests, *(test for test in added if test.counters)][:MOST_TESTS])
