"""Reading and updating arrays by index."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.workload import Workload, close_to


def iterate_rows() -> Workload:
    """`data[i]` for each row of a 100 x 4096 array."""
    data = np.random.default_rng(0).random((100, 4096), np.float32)

    def run(array: Any) -> list[Any]:
        return [array[i] for i in range(len(array))]

    return Workload(run, (jnp.asarray(data),), close_to(list(data)))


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
