"""Reads the traits of a traced program: its callbacks, loops, branches, number types and arithmetic."""

import inspect
import math
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from jaxperf.probe import jax_internals, own_code
from jaxperf.probe.inspection import work
from jaxperf.probe.inspection.facts import (
    ARITHMETIC,
    BOTH_BRANCHES,
    CALLBACKS,
    CONDITIONAL,
    GUARDED_CALLBACKS,
    LOOP_PASSES,
    OPEN_LOOPS,
    OPERATIONS_OF,
    PROGRAM_SIZE,
    UNROLLED_PASSES,
    WRITTEN_AS,
)
from jaxperf.probe.inspection.loops import loop_of, unrolled_copies
from jaxperf.probe.inspection.traits import Traits
from jaxperf.probe.own_code import Place

_CONTROL_FLOW = ("scan", "while", "cond")
_CALLBACK_WORDS = ("callback", "debug_print", "outside_call")


class Origin(NamedTuple):
    place: Place | None = None
    within: str = ""
    """The library's function that made the operation."""
    branch_of: Place | None = None
    """The line of the `cond` or the `switch` in one of whose branches it was written."""


class _Context(NamedTuple):
    repeats: float
    origin: Origin
    """It stands in where an operation has no line of its own."""
    conds_around: int = 0
    in_an_open_loop: bool = False
    operation: str = ""
    """The outermost function of JAX's own that it lies in."""
    is_new: bool = False
    """The program was compiled while it was watched, so its size has cost time."""


@cache
def _file_of_cond() -> str:
    return inspect.getfile(inspect.unwrap(sys.modules["jax"].lax.cond))


def _origin(equation: Any) -> Origin:
    place, within, is_in_cond = None, "", False
    for file, line, function in jax_internals.frames_of(equation):
        if own_code.is_own(file):
            place = place or (file, line)
            if is_in_cond:
                return Origin(place, within, (file, line))
        elif not place and not within:
            within = own_code.library_function(file, function)
        is_in_cond |= file == _file_of_cond()
    return Origin(place, within)


def _origins(equations: Iterable[Any]) -> Iterator[Origin]:
    """Newer releases record no frames outside a branch, so a mapped `cond` is recognised by its own operations.

    It guards the inputs of each branch with `stop_gradient` and `select_n`, and the branch follows them.
    """
    branch_of, is_guarding = None, False
    for equation in equations:
        origin, name = _origin(equation), equation.primitive.name
        if origin.branch_of and name == "stop_gradient":
            is_guarding = True
        elif origin.branch_of and name == "select_n":
            branch_of, is_guarding = origin.branch_of if is_guarding else None, False
        yield origin._replace(branch_of=origin.branch_of or branch_of)


def _is_of_jax(jaxpr: Any) -> bool:
    """Whether the function that was traced is one of JAX's own."""
    return not (source := jax_internals.source_of(jaxpr)) or own_code.is_library(source)


@cache
def _origins_in(jaxpr: Any) -> list[Origin]:
    found = list(_origins(jaxpr.eqns))
    pairs = zip(jaxpr.eqns, found, strict=True)
    unmapped = {origin.branch_of for equation, origin in pairs if equation.primitive.name == "cond"}
    return [one._replace(branch_of=None) if one.branch_of in unmapped else one for one in found]


def add_program(
    traits: Traits, name: str, jaxpr: Any, repeats: float, place: Place | None, is_new: bool
) -> None:
    """Add so many runs of a program that was called from this line."""
    _add(traits, getattr(jaxpr, "jaxpr", jaxpr), _Context(repeats, Origin(place), is_new=is_new), name)


def _add(traits: Traits, jaxpr: Any, context: _Context, called: str) -> None:
    """`called` is the function's name, and is empty for the body of a loop or a branch."""
    origins = _origins_in(jaxpr)
    # JAX keeps the trace of a function of its own, which then points at the first line that called it.
    is_shared = called and _is_of_jax(jaxpr) and len({origin.place for origin in origins}) < 2
    if is_shared and called.isidentifier() and called not in _CONTROL_FLOW:
        context = context._replace(operation=context.operation or called.strip("_"))
    for equation, origin in zip(jaxpr.eqns, origins, strict=True):
        if is_shared or not origin.place:
            origin = context.origin._replace(within=origin.within or context.origin.within)
        origin = origin._replace(branch_of=origin.branch_of or context.origin.branch_of)
        _add_equation(traits, equation, context._replace(origin=origin))


def _add_equation(traits: Traits, equation: Any, context: _Context) -> None:
    name, repeats, (place, within, branch_of) = equation.primitive.name, context.repeats, context.origin
    inner = list(jax_internals.core().jaxprs_in_params(equation.params))
    # A loop of unknown length is taken to be long.
    runs = repeats * (work.PASSES_OF_A_WHILE_LOOP if context.in_an_open_loop else 1)
    if name in ("scan", "while") and place:
        traits.loops.append(loop_of(equation, runs, place))
    if any(word in name for word in _CALLBACK_WORDS):
        what = GUARDED_CALLBACKS if context.conds_around else CALLBACKS
        traits.add("branch" if context.conds_around else "callback", what, runs, place, within=within)
    elif name == "scan":
        context = context._replace(repeats=repeats * equation.params["length"])
        traits.add("loop", LOOP_PASSES, context.repeats, place, within=within)
        if context.is_new and (copies := unrolled_copies(equation)) > 1:
            traits.add("size", UNROLLED_PASSES, copies, place, within=within)
    elif name == "while":
        context = context._replace(in_an_open_loop=True)
        traits.add("loop", OPEN_LOOPS, repeats, place, within=within)
    elif name == "cond":
        context = context._replace(conds_around=context.conds_around + 1)
    for jaxpr in inner:
        _add(traits, jaxpr, context, equation.params["name"] if name in ("jit", "pjit") else "")
    if within:
        traits.add("library", OPERATIONS_OF + within.partition(".")[0], 1, place, within=within)
    if context.is_new:
        traits.add("size", PROGRAM_SIZE, len(equation.invars), place, within=within)
    if inner:
        return
    amount = runs * work.own_work(equation)
    traits.add("operation", ARITHMETIC, amount, place, within=within, operation=context.operation or name)
    if context.conds_around:
        traits.add("operation", CONDITIONAL, amount * context.conds_around, place, within=within)
    if branch_of and not context.conds_around:  # vmap has turned the cond into a choice between results.
        traits.add("branch", BOTH_BRANCHES, amount, branch_of)
    for aval in (variable.aval for variable in equation.outvars):
        if (dtype := getattr(aval, "dtype", None)) is not None and "float" in str(dtype):
            size = repeats * math.prod(aval.shape) * dtype.itemsize
            traits.add("type", f"{WRITTEN_AS}{dtype}", size, place, "bytes", within)
