"""Reading and updating arrays by index."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads import compat
from jaxperf.workloads.inputs import integers, on_device, uniform
from jaxperf.workloads.workload import Workload, close_to


def _each_row(array: Any) -> list[Any]:
    return [array[i] for i in range(len(array))]


def _stacked_rows(array: Any) -> Any:
    # A hundred separate outputs would take seconds to compile. Reversed, or XLA would do nothing at all.
    return jnp.stack(_each_row(array)[::-1])


def iterate_rows(variant: str) -> Workload:
    """`data[i]` for each row of a 100 x 4096 array.

    - eager: A Python for loop indexes a JAX array.
    - numpy: A Python for loop indexes a NumPy array.
    - vectorised: One gather takes all the rows.
    - jit_trace: The loop is only traced.
    - jit_run: The loop is unrolled under jit, and already compiled.
    """
    data = uniform(100, 4096)
    args = on_device(data)

    def check(rows: Any) -> None:
        np.testing.assert_array_equal(np.asarray(rows), data)

    def check_trace(jaxpr: Any) -> None:
        assert [row.shape for row in jaxpr.out_avals] == [(4096,)] * 100
        some_rows = jax.jit(lambda array: compat.as_function(jaxpr)(array)[::33])(*args)
        np.testing.assert_array_equal(np.asarray(some_rows), data[::33])

    if variant == "numpy":
        return Workload(_each_row, (data,), check, asynchronous=False)
    if variant == "vectorised":
        return Workload(lambda array, rows: array[rows], on_device(data, np.arange(100)), check)
    if variant == "jit_trace":
        return Workload(lambda array: jax.make_jaxpr(lambda x: _each_row(x))(array), args, check_trace)
    if variant == "jit_run":
        return Workload(jax.jit(_stacked_rows), args, lambda rows: check(np.asarray(rows)[::-1]))
    return Workload(_each_row, args, check)


def scatter_add() -> Workload:
    """A jitted scatter-add of 100,000 x 8 values into 200 rows."""
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 200, 100_000, np.int32)
    values = rng.random((100_000, 8), np.float32)
    expected = np.stack([np.bincount(rows, column, 200) for column in values.T], axis=1)

    @jax.jit
    def run(rows: Any, values: Any) -> Any:
        return jnp.zeros((200, 8), values.dtype).at[rows].add(values)

    return Workload(run, (jnp.asarray(rows), jnp.asarray(values)), close_to(expected))


def gather(lookups: int) -> Workload:
    """A jitted lookup of random rows in a 5,000 x 16 embedding table."""
    table, rows = uniform(5000, 16), integers(5000, lookups)
    return Workload(jax.jit(lambda table, rows: table[rows]), on_device(table, rows), close_to(table[rows]))
