"""Stencils and reductions, whose speed depends on what XLA fuses."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import on_device, uniform
from jaxperf.workloads.workload import Workload, close_to


def stencil_sum(side: int) -> Workload:
    """The sum of squared differences between neighbours along each axis of a volume."""
    volume = uniform(side, side, side)

    def roughness(v: Any) -> Any:
        steps = (v[1:] - v[:-1], v[:, 1:] - v[:, :-1], v[:, :, 1:] - v[:, :, :-1])
        return sum((step * step).sum() for step in steps)

    return Workload(jax.jit(roughness), on_device(volume), close_to(roughness(volume), rtol=1e-3))


def slice_sum(planes: int) -> Workload:
    """The sum of squared differences between consecutive rows in a stack of 256 x 256 planes."""
    volume = uniform(planes, 256, 256)

    def roughness(v: Any) -> Any:
        step = v[:, 1:] - v[:, :-1]
        return (step * step).sum()

    return Workload(jax.jit(roughness), on_device(volume), close_to(roughness(volume), rtol=1e-3))


def diffusion(side: int, steps: int) -> Workload:
    """Steps of a five-point stencil that update the inside of a square grid."""
    grid = uniform(side, side)

    def neighbour_mean(g: Any) -> Any:
        return (g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:]) / 4

    @jax.jit
    def run(grid: Any) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, g: g.at[1:-1, 1:-1].set(neighbour_mean(g)), grid)

    expected = grid.copy()
    for _ in range(steps):
        expected[1:-1, 1:-1] = neighbour_mean(expected)
    return Workload(run, on_device(grid), close_to(expected))


def row_statistics(rows: int) -> Workload:
    """The variance, the place of the maximum and the running sum of rows of 256 numbers."""
    x = uniform(rows, 256)
    run = jax.jit(lambda x: (jnp.var(x, axis=1), jnp.argmax(x, axis=1), jnp.cumsum(x, axis=1)))
    return Workload(run, on_device(x), close_to((x.var(axis=1), np.argmax(x, axis=1), x.cumsum(axis=1))))


def unrolled_passes(side: int, passes: int) -> Workload:
    """An unrolled series of independent multiply-and-sum passes over one large array."""
    field, weights = uniform(side, side), uniform(passes, side, seed=1)
    run = jax.jit(lambda field, weights: [(field * row).sum(axis=1) for row in weights])
    return Workload(run, on_device(field, weights), lambda sums: close_to(list(weights @ field.T))(sums))
