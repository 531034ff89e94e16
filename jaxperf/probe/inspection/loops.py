"""Describes the loops of a traced program: those that are compiled, and those that tracing has unrolled."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from jaxperf.probe import jax_internals, own_code
from jaxperf.probe.inspection import work
from jaxperf.probe.inspection.facts import CompiledLoop, Unrolled
from jaxperf.probe.own_code import Place


def equations_in(jaxpr: Any) -> Iterator[Any]:
    """Yield the operations of a program, and those of every program within it."""
    yield from jaxpr.eqns
    for inner in jax_internals.core().subjaxprs(jaxpr):
        yield from equations_in(inner)


def most_repeated(program: Any) -> Unrolled | None:
    counts = Counter[tuple[tuple[Place, ...], object]]()
    for equation in equations_in(getattr(program, "jaxpr", program)):
        if path := tuple(place for place in jax_internals.places_of(equation) if own_code.is_own(place[0])):
            counts[path[::-1], equation.primitive] += 1
    return next(
        (Unrolled(path=list(path), copies=copies) for (path, _), copies in counts.most_common(1)), None
    )


def unrolled_copies(scan: Any) -> int:
    """Return how many copies of the scan's body are compiled. True, and on newer releases zero, asks for all."""
    unroll, length = scan.params["unroll"], scan.params["length"]
    return int(length if unroll is True or unroll == 0 else min(unroll, length))


def _bytes_of(variable: Any) -> int:
    aval = variable.aval
    return int(math.prod(aval.shape) * aval.dtype.itemsize) if hasattr(aval, "dtype") else 0


def loop_of(equation: Any, runs: float, place: Place) -> CompiledLoop:
    """`equation` is a scan or a while loop, which is run so many times."""
    params = equation.params
    program = params.get("jaxpr") or params["body_jaxpr"]
    body = getattr(program, "jaxpr", program)
    inside = list(equations_in(body))
    updates = (one for one in inside if one.primitive.name.startswith(work.UPDATES))
    carried = {_bytes_of(variable) for variable in body.outvars}
    test = params.get("cond_jaxpr")
    return CompiledLoop(
        file=place[0],
        line=place[1],
        passes=runs * params["length"] if "length" in params else None,
        work=runs * params.get("length", work.PASSES_OF_A_WHILE_LOOP) * work.work_of(body),
        updated_bytes=max(carried.intersection(_bytes_of(one.outvars[0]) for one in updates), default=0),
        has_convolutions=any(one.primitive.name == "conv_general_dilated" for one in inside),
        is_mapped=bool(test and test.out_avals[0].shape),
    )
