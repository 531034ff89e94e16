"""The cost of calling a compiled function, and the calls that make JAX compile again."""

from functools import partial
from itertools import count
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxperf.workloads import compat
from jaxperf.workloads.inputs import normal, on_device
from jaxperf.workloads.workload import Workload, close_to

_UNSEEN_LENGTHS = count(7001)


def _increment(x: Any) -> Any:
    return x + 1


def repeated_call(kind: str, calls: int) -> Workload:
    """Repeated calls of a compiled function that adds one to 16 numbers.

    - jit: It is a plain `jax.jit`.
    - static_keyword: It takes a static keyword argument.
    - pmap: It is a `jax.pmap` over one device.
    - sharded: It is jitted with input and output shardings.
    - shard_map: It is a jitted `shard_map`.
    """
    start = normal(1, 16)
    (x,) = on_device(start)
    if kind == "jit":
        function = jax.jit(_increment)
    elif kind == "static_keyword":
        function = partial(jax.jit(lambda x, amount: x + amount, static_argnames="amount"), amount=1)
    elif kind == "pmap":
        function = jax.pmap(_increment)
        x = function(start - 1)
    else:
        mesh, spec = Mesh(np.array(jax.devices()[:1]), ("rows",)), PartitionSpec("rows")
        sharding = NamedSharding(mesh, spec)
        body = compat.shard_map(_increment, mesh, spec) if kind == "shard_map" else _increment
        function = jax.jit(body, in_shardings=sharding, out_shardings=sharding)
        x = jax.device_put(start, sharding)

    def run(x: Any) -> Any:
        for _ in range(calls):
            x = function(x)
        return x

    return Workload(run, (x,), close_to(start + calls))


def pytree_call(layers: int, calls: int) -> Workload:
    """Repeated jitted calls that take and return a nested dict of many small arrays."""
    values = normal(layers, 2, 4)
    tree = {f"layer{i:03}": {"bias": bias, "scale": scale} for i, (bias, scale) in enumerate(values)}

    @jax.jit
    def touch_first(tree: Any) -> Any:
        return {**tree, "layer000": jax.tree_util.tree_map(_increment, tree["layer000"])}

    def run(tree: Any) -> Any:
        for _ in range(calls):
            tree = touch_first(tree)
        return tree

    expected = {**tree, "layer000": {name: value + calls for name, value in tree["layer000"].items()}}
    return Workload(run, on_device(tree), close_to(expected))


def mixed_arguments() -> Workload:
    """One jitted function called with Python floats, NumPy scalars and device arrays of the same type."""
    x = normal(16)
    factors: list[Any] = [0.5, 1.5, np.float32(2.5), np.array(3.5, np.float32), *on_device(np.float32(4.5))]
    arrays = [x, *on_device(x)]

    def run(scale: Any) -> list[Any]:
        return [scale(array, factor) for array in arrays for factor in factors]

    def fresh_args() -> tuple[Any, ...]:
        return (jax.jit(lambda x, factor: x * factor),)

    return Workload(run, fresh_args(), close_to([x * float(factor) for factor in factors] * 2), fresh_args)


def new_shape() -> Workload:
    """An un-jitted gradient of an array whose length this process has not met before."""

    def fresh_args() -> tuple[Any, ...]:
        return on_device(normal(next(_UNSEEN_LENGTHS)))

    def check(result: Any) -> None:
        close_to(2 * normal(len(result)))(result)

    return Workload(jax.grad(lambda x: (x**2).sum()), fresh_args(), check, fresh_args)
