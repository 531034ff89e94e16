"""Un-jitted operations on tiny arrays, where Python is the whole cost, and host-device transfer."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import normal, on_device
from jaxperf.workloads.workload import Workload, close_to


def operation(name: str, repeats: int) -> Workload:
    """One common un-jitted operation on eight numbers, repeated.

    - add: It is `x + 1`.
    - astype: It is `x.astype(int32)`.
    - at_set: It is `x.at[3].set(0)`.
    - concatenate: It is `jnp.concatenate([x, x])`.
    - index: It is `x[3]`.
    - sum: It is `jnp.sum(x)`.
    - where: It is `jnp.where(x > 0, x, 0)`.
    - zeros: It is `jnp.zeros(8)`.
    """
    x = 10 * normal(8)
    operations: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "add": (lambda x: x + 1, x + 1),
        "astype": (lambda x: x.astype(jnp.int32), x.astype(np.int32)),
        "at_set": (lambda x: x.at[3].set(0), x * (np.arange(8) != 3)),
        "concatenate": (lambda x: jnp.concatenate([x, x]), np.tile(x, 2)),
        "index": (lambda x: x[3], x[3]),
        "sum": (jnp.sum, x.sum()),
        "where": (lambda x: jnp.where(x > 0, x, 0), np.maximum(x, 0)),
        "zeros": (lambda x: jnp.zeros(8), np.zeros(8)),
    }
    apply, expected = operations[name]

    def run(x: Any) -> Any:
        for _ in range(repeats):
            result = apply(x)
        return result

    return Workload(run, on_device(x), close_to(expected))


def _unaligned_rows(count: int) -> list[Any]:
    """The CPU device shares aligned memory and copies the rest, so alignment is not left to chance."""
    values = normal(count * 1024 + 16)
    start = (4 - values.ctypes.data) % 64 // 4
    return list(values[start : start + count * 1024].reshape(count, 1024))


def to_device(count: int) -> Workload:
    """`jax.device_put` of NumPy arrays of 4 kB, one at a time."""
    rows = _unaligned_rows(count)
    return Workload(lambda rows: [jax.device_put(row) for row in rows], (rows,), close_to(rows))


def to_host(count: int) -> Workload:
    """`jax.device_get` of arrays of 4 kB, one at a time."""
    rows = _unaligned_rows(count)

    def fresh_args() -> tuple[Any, ...]:
        return on_device(rows)  # An array remembers its host copy.

    return Workload(
        lambda rows: [jax.device_get(row) for row in rows], fresh_args(), close_to(rows), fresh_args
    )
