"""Coordinate updates for a three-way tensor: a grand mean, main effects and pairwise interactions."""

from itertools import combinations
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import integers, normal, on_device
from jaxperf.workloads.workload import Workload, close_to

SHAPE = (200, 300, 150)
RIDGE = 1  # Keeps a cell that nothing observed at zero.


def _terms(observations: int) -> list[tuple[Any, Any]]:
    """For each effect: the cell that each observation falls in, and each cell's weight."""
    where = [integers(length, observations, seed=axis) for axis, length in enumerate(SHAPE)]
    terms = []
    for axes in (*combinations(range(3), 1), *combinations(range(3), 2)):
        lengths = [SHAPE[axis] for axis in axes]
        cells = np.ravel_multi_index([where[axis] for axis in axes], lengths)
        weights = np.bincount(cells, minlength=prod(lengths)) + RIDGE
        terms.append((np.asarray(cells, np.int32), weights.astype(np.float32)))
    return terms


def _sweep(state: Any, terms: Any) -> Any:
    mean, effects, residual = state
    shift = residual.mean()
    residual = residual - shift
    updated = []
    for effect, (cells, weights) in zip(effects, terms, strict=True):
        change = (-RIDGE * effect).at[cells].add(residual) / weights
        residual = residual - change[cells]
        updated.append(effect + change)
    return mean + shift, updated, residual


def _numpy_fit(values: Any, terms: Any, sweeps: int) -> Any:
    mean, effects, residual = 0.0, [np.zeros(len(weights)) for _, weights in terms], values.astype(float)
    for _ in range(sweeps):
        mean, residual = mean + residual.mean(), residual - residual.mean()
        for index, (cells, weights) in enumerate(terms):
            partial = residual + effects[index][cells]
            effects[index] = np.bincount(cells, partial, len(weights)) / weights
            residual = partial - effects[index][cells]
    return mean, effects, residual


def updates(variant: str, observations: int, sweeps: int) -> Workload:
    """Sweeps of `.at[].add` updates that fit a 200 x 300 x 150 tensor model under squared loss.

    - eager: Nothing is jitted.
    - jit: A Python loop calls a jitted sweep.
    - scan: All sweeps are one jitted `lax.scan`.
    """
    terms = _terms(observations)
    values = 2 + normal(observations, seed=3) + normal(SHAPE[0], seed=4)[terms[0][0]]
    start = np.float32(0), [np.zeros_like(weights) for _, weights in terms], values
    sweep = jax.jit(_sweep) if variant == "jit" else _sweep

    def looped(state: Any, terms: Any) -> Any:
        for _ in range(sweeps):
            state = sweep(state, terms)
        return state

    def scanned(state: Any, terms: Any) -> Any:
        return jax.lax.scan(lambda state, _: (_sweep(state, terms), None), state, jnp.arange(sweeps))[0]

    run = {"eager": looped, "jit": looped, "scan": jax.jit(scanned)}[variant]
    return Workload(run, on_device(start, terms), close_to(_numpy_fit(values, terms, sweeps), atol=1e-3))
