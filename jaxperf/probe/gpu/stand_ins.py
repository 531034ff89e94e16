"""Results for a call that is too large to run: zeros of the right shapes and shardings, which take no memory."""

import math
import mmap
from typing import Any

import jax
import numpy as np

_MAP_NORESERVE = 0x4000


def _zeros(like: Any, sharding: Any) -> Any:
    if jax.dtypes.issubdtype(like.dtype, jax.dtypes.extended) or not math.prod(like.shape):
        return jax.device_put(jax.numpy.zeros(like.shape, like.dtype), sharding)
    shape = sharding.shard_shape(like.shape) if sharding else like.shape
    # Pages that are never written cost nothing, and JAX takes such an aligned array without copying it.
    size = math.prod(shape) * like.dtype.itemsize
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    shard = np.frombuffer(mmap.mmap(-1, size, flags), like.dtype).reshape(shape)
    return (
        jax.make_array_from_callback(like.shape, sharding, lambda _: shard)
        if sharding
        else jax.device_put(shard)
    )


class StandIn:
    def __init__(self, traced: Any) -> None:
        self._results, self._structure = jax.tree_util.tree_flatten(traced.out_info)
        self._shardings: list[Any] = [None] * len(self._results)
        if jax.device_count() > 1:  # Only the compiler knows how the results are sharded.
            shardings = jax.tree_util.tree_leaves(traced.lower().compile().output_shardings)
            self._shardings = [one if len(one.device_set) > 1 else None for one in shardings]

    def result(self) -> Any:
        leaves = [_zeros(*pair) for pair in zip(self._results, self._shardings, strict=True)]
        return jax.tree_util.tree_unflatten(self._structure, leaves)
