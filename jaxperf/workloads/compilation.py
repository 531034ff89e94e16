"""Tracing, lowering and compiling, each apart from the others."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads import compat
from jaxperf.workloads.inputs import normal, on_device
from jaxperf.workloads.workload import Workload, close_to


def _phase(phase: str, program: Callable[..., Any], *inputs: Any) -> Workload:
    """`program` takes `np` or `jnp`, then the inputs."""
    args, check = on_device(*inputs), close_to(program(np, *inputs), rtol=1e-2, atol=1e-2)

    def unseen() -> Callable[..., Any]:
        # JAX's caches are keyed by function, so a new one misses them all.
        return lambda *args: program(jnp, *args)

    stages: dict[str, tuple[Callable[[], Any], Callable[[Any], Any], Callable[[Any], Any]]] = {
        "trace": (
            unseen,
            lambda function: jax.make_jaxpr(function)(*args),
            lambda jaxpr: jax.jit(compat.as_function(jaxpr))(*jax.tree_util.tree_leaves(args)),
        ),
        "lower": (
            lambda: compat.traced(jax.jit(unseen()), *args),
            lambda lower: lower(),
            lambda lowered: lowered.compile()(*args),
        ),
        "compile": (
            lambda: jax.jit(unseen()).lower(*args),
            lambda lowered: lowered.compile(),
            lambda compiled: compiled(*args),
        ),
    }
    prepare, advance, finish = stages[phase]

    def run(stage: Any) -> Callable[[], Any]:
        reached = advance(stage)
        return lambda: finish(reached)

    return Workload(run, (prepare(),), lambda rest: check(rest()), lambda: (prepare(),))


def deep(phase: str, layers: int) -> Workload:
    """A long chain of small dense layers.

    - trace: Only tracing is timed.
    - lower: Only lowering is timed.
    - compile: Only compiling is timed.
    """

    def program(xp: Any, x: Any, weights: Any) -> Any:
        for _ in range(layers):
            x = xp.tanh(x @ weights) + 0.5 * x
        return x

    return _phase(phase, program, normal(4, 8), 0.1 * normal(8, 8, seed=1))


def wide(phase: str, leaves: int) -> Workload:
    """A program that combines many separate arguments.

    - trace: Only tracing is timed.
    - lower: Only lowering is timed.
    - compile: Only compiling is timed.
    """

    def program(xp: Any, arrays: Any) -> Any:
        return sum(xp.maximum(array, 0) * array for array in arrays)

    return _phase(phase, program, list(normal(leaves, 8)))


def high_rank(phase: str, rank: int) -> Workload:
    """Contractions into a tensor that has many axes of length two.

    - trace: Only tracing is timed.
    - lower: Only lowering is timed.
    - compile: Only compiling is timed.
    """

    def program(xp: Any, state: Any, gate: Any) -> Any:
        for axes in ((1, 4), (rank - 2, 2), (3, rank - 3)):
            state = xp.tensordot(gate, state, ((2, 3), axes))
        return state

    return _phase(phase, program, normal(*[2] * rank), 0.5 * normal(2, 2, 2, 2, seed=1))
