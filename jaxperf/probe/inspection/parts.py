"""Cuts a jitted program into the operations of each of the user's lines, and times each line's alone.

Old releases give no time for an operation, and a profiler inflates small ones. This works alike on every release.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax

from jaxperf.probe import jax_internals
from jaxperf.probe.inspection.loops import equations_in
from jaxperf.probe.jax_internals import function_of
from jaxperf.probe.own_code import Place, is_own
from jaxperf.probe.timing.repeating import least_seconds

core = jax_internals.core()

_LOOPS = ("scan", "while")
# A call costs about a tenth of this by itself, so the parts of a quicker pass would be noise.
_LEAST_PASS_SECONDS = 50e-6


@dataclass
class Part:
    path: tuple[Place, ...]
    """The lines of the loops around it, and then its own."""
    repeats: float
    """How often one call of the benchmark runs it."""
    call: Callable[[], Any]
    compile_seconds: float
    trips: int = 0
    """For a loop: its passes."""


def _place(equation: Any) -> Place | None:
    return next((place for place in jax_internals.places_of(equation) if is_own(place[0])), None)


def _variables(atoms: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal | core.DropVar)))


def _opened(program: Any, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A jaxpr, and the values of its constants and its inputs."""
    return getattr(program, "jaxpr", program), [*getattr(program, "consts", ()), *operands]


def _in_a_branch(function: Any) -> Any:
    """XLA spares a loop's body some of its optimisations, as for convolutions. A branch is treated alike."""

    def branching(is_taken: Any, *operands: Any) -> Any:
        shapes = jax.eval_shape(function, *operands)
        nothing = partial(
            jax.tree_util.tree_map, lambda like: jax.numpy.zeros(like.shape, like.dtype), shapes
        )
        return jax.lax.cond(is_taken, lambda: function(*operands), nothing)

    return jax.jit(branching)


def _passes(params: Any, operands: Sequence[Any]) -> int:
    tested, carried = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    test = partial(core.jaxpr_as_fun(params["cond_jaxpr"]), *operands[:tested])
    body = partial(core.jaxpr_as_fun(params["body_jaxpr"]), *operands[tested:carried])
    start = (0, list(operands[carried:]))
    return int(
        jax.lax.while_loop(lambda s: test(*s[1])[0].any(), lambda s: (s[0] + 1, body(*s[1])), start)[0]
    )


def _inner(equation: Any, operands: Sequence[Any]) -> tuple[Any, Sequence[Any], int] | None:
    """The program that the equation runs, the values that it first runs on, and how often."""
    name, params = equation.primitive.name, equation.params
    if name == "while":
        return params["body_jaxpr"], operands[params["cond_nconsts"] :], _passes(params, operands)
    if name == "cond":
        return params["branches"][int(operands[0])], operands[1:], 1
    if name == "scan":
        pairs = zip(_opened(params["jaxpr"], ())[0].invars, operands, strict=True)
        firsts = [value[0] if jax.numpy.ndim(value) > var.aval.ndim else value for var, value in pairs]
        return params["jaxpr"], firsts, params["length"]
    program = params.get("jaxpr", params.get("call_jaxpr"))
    return (program, operands, 1) if program is not None and "map" not in name else None


def _runs_own_lines(equation: Any) -> bool:
    """A cached function of JAX's still points at the one line that first called it."""
    inside = (one for program in core.jaxprs_in_params(equation.params) for one in equations_in(program))
    return "map" not in equation.primitive.name and len(set(map(_place, inside)) - {None}) > 1


def _parts(jaxpr: Any, given: Sequence[Any], around: tuple[Place, ...], repeats: float) -> Iterator[Part]:
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    groups: dict[tuple[Place | None, int], list[Any]] = defaultdict(list)
    for index, equation in enumerate(jaxpr.eqns):
        is_apart = equation.primitive.name in _LOOPS or _runs_own_lines(equation)
        groups[_place(equation), index if is_apart else -1].append(equation)
    made = {key: set(_variables([v for e in group for v in e.outvars])) for key, group in groups.items()}
    needs = {
        key: [v for v in _variables([v for e in group for v in e.invars]) if v not in made[key]]
        for key, group in groups.items()
    }
    shared = _variables([v for needed in needs.values() for v in needed])
    values = dict(zip(shared, function_of(jaxpr, jaxpr.eqns, inputs, shared)(*given), strict=True))
    for key, group in groups.items():
        place, first = key[0], group[0]
        inner = None
        if key[1] >= 0 and _runs_own_lines(first):
            inner = _inner(first, [v.val if isinstance(v, core.Literal) else values[v] for v in first.invars])
        if inner and first.primitive.name not in _LOOPS:
            yield from _parts(*_opened(*inner[:2]), around, repeats)
            continue
        outputs = [v for v in _variables([*shared, *jaxpr.outvars]) if v in made[key]]
        if not place or not outputs:
            continue
        operands = [values[v] for v in needs[key]]
        function = function_of(jaxpr, group, needs[key], outputs)
        if around:
            function, operands = _in_a_branch(function), [jax.numpy.asarray(True), *operands]
        lowered = function.lower(*operands)
        started = time.perf_counter()
        call = partial(lowered.compile(), *operands)
        trips = inner[2] if inner else 0
        yield Part((*around, place), repeats, call, time.perf_counter() - started, trips)
        if inner and trips and least_seconds(call) > trips * _LEAST_PASS_SECONDS:
            yield from _parts(*_opened(*inner[:2]), (*around, place), repeats * trips)


def parts_of(jitted: Any, args: tuple[Any, ...], options: dict[str, Any], repeats: int) -> list[Part]:
    traced = jax.make_jaxpr(lambda: jitted(*args, **options))()
    # The arguments are constants of this outer program, and its one equation is the call itself.
    equation = traced.jaxpr.eqns[-1]
    known = dict(zip(traced.jaxpr.constvars, traced.consts, strict=True))
    inputs = _variables(equation.invars)
    known |= zip(
        inputs,
        function_of(traced.jaxpr, traced.jaxpr.eqns[:-1], list(known), inputs)(*known.values()),
        strict=True,
    )
    operands = [v.val if isinstance(v, core.Literal) else known[v] for v in equation.invars]
    return list(_parts(*_opened(equation.params["jaxpr"], operands), (), repeats))
