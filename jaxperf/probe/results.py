"""Looks at what a benchmark computed: whether it is finite, and enough to compare it between the sides."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jaxperf.probe.protocol import ArraySummary

_MAX_LEAVES = 200
_VALUES_PER_LEAF = 64


def _leaves(result: Any, depth: int = 0) -> Iterator[Any]:
    """The numbers and arrays in a result, also those in a user's objects that are not pytrees."""
    jax = sys.modules.get("jax")
    for leaf in (
        jax.tree_util.tree_leaves(result)
        if jax
        else result
        if isinstance(result, (list, tuple))
        else [result]
    ):
        if isinstance(leaf, (int, float, complex)) or (
            hasattr(type(leaf), "__array__") and hasattr(leaf, "dtype")
        ):
            yield leaf
        elif depth < 2 and type(leaf).__module__.partition(".")[0] not in _NOT_THE_USERS:
            yield from _leaves(list(getattr(leaf, "__dict__", {}).values()), depth + 1)


_NOT_THE_USERS = {*sys.stdlib_module_names, "jax", "jaxlib", "numpy"} - {"types"}


def _arrays(result: Any) -> Iterator[Any]:
    try:
        leaves = list(islice(_leaves(result), _MAX_LEAVES))
    except (TypeError, ValueError):  # A dictionary whose keys cannot be sorted is no pytree.
        return
    for leaf in leaves:
        import numpy as np

        try:
            array = np.asarray(leaf)
            array.reshape(-1)[:1].astype(np.complex128)
        except (TypeError, ValueError, RuntimeError):
            continue  # Not numbers: text, a random key, a donated array.
        if array.dtype.kind != "O":
            yield array


def is_finite(result: Any) -> bool:
    return all(
        sys.modules["numpy"].isfinite(array).all() for array in _arrays(result) if array.dtype.kind in "fcV"
    )


def summarise(result: Any) -> list[ArraySummary]:
    import numpy as np

    summaries: list[ArraySummary] = []
    for array in _arrays(result):
        flat = array.reshape(-1)
        picked = flat[:: max(1, flat.size // _VALUES_PER_LEAF)].astype(np.complex128)
        size = float(np.abs(flat).astype(np.float64).mean()) if flat.size else 0.0
        values = [size, *picked.real.tolist(), *picked.imag.tolist()]
        summaries.append({"type": f"{array.dtype}{list(array.shape)}", "values": values})
    return summaries
