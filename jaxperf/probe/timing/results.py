"""Looks at what a benchmark computed: whether it is finite, and enough to compare it between the sides."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from jaxperf.probe.protocol import ArraySummary, Summary

_MAX_LEAVES = 200
_VALUES_PER_LEAF = 64
# Arrays are read in pieces of this length, so that looking at them does not raise the peak memory.
_PIECE = 1 << 16
_NOT_THE_USERS = {*sys.stdlib_module_names, "jax", "jaxlib", "numpy"} - {"types"}


def _flattened(result: Any) -> list[Any]:
    if jax := sys.modules.get("jax"):
        return list(jax.tree_util.tree_leaves(result))
    if isinstance(result, list | tuple | dict):
        items = result.values() if isinstance(result, dict) else result
        return [leaf for item in islice(items, _MAX_LEAVES) for leaf in _flattened(item)]
    return [result]


def _leaves(result: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the numbers and arrays in a result, also those in a user's objects that are not pytrees."""
    for leaf in _flattened(result):
        is_array = hasattr(type(leaf), "__array__") and hasattr(leaf, "dtype")
        if is_array or isinstance(leaf, int | float | complex):
            yield leaf
        elif depth < 2 and type(leaf).__module__.partition(".")[0] not in _NOT_THE_USERS:
            yield from _leaves(list(getattr(leaf, "__dict__", {}).values()), depth + 1)


def _arrays(result: Any, only: type = object) -> Iterator[Any]:
    try:
        leaves = list(islice(_leaves(result), _MAX_LEAVES))
    except (TypeError, ValueError, RecursionError):  # A dictionary whose keys cannot be sorted is no pytree.
        return
    for leaf in (leaf for leaf in leaves if isinstance(leaf, only)):
        import numpy as np

        try:
            array = np.asarray(leaf)
            array.flat[:1].astype(np.complex128)
        except (TypeError, ValueError, RuntimeError):
            continue  # Not numbers: text, a random key, a donated array.
        if array.dtype.kind != "O":
            yield array


def _pieces(array: Any) -> Iterator[Any]:
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return (flat[start : start + _PIECE] for start in range(0, array.size, _PIECE))


def _flaw(array: Any) -> str:
    """Return "nan" if the array holds one, or else "inf" if it holds one, or else nothing."""
    np = sys.modules["numpy"]
    if array.dtype.kind not in "fcV" or all(np.isfinite(piece).all() for piece in _pieces(array)):
        return ""
    return "nan" if any(np.isnan(piece).any() for piece in _pieces(array)) else "inf"


def is_finite(result: Any) -> bool:
    return not any(map(_flaw, _arrays(result)))


def flaws_of(variables: Mapping[str, Any]) -> dict[str, str]:
    """Return the flaw of each number and array in these variables, by its place."""
    return {
        f"{name} {index}": _flaw(array)
        for name, value in variables.items()
        for index, array in enumerate(_arrays(value))
    }


def _summary(array: Any) -> ArraySummary:
    np = sys.modules["numpy"]
    picked = array.flat[:: max(1, array.size // _VALUES_PER_LEAF)].astype(np.complex128)
    total = sum(float(np.abs(piece).astype(np.float64).sum()) for piece in _pieces(array))
    values = [total / max(1, array.size), *picked.real.tolist(), *picked.imag.tolist()]
    return f"{array.dtype}{list(array.shape)}", values


def summarise(result: Any) -> Summary:
    """Summarise what a call returned. The summary is empty if that holds no numbers."""
    arrays = {str(index): _summary(array) for index, array in enumerate(_arrays(result))}
    return {"all": (f"{len(arrays)} array{'s' * (len(arrays) > 1)}", []), **arrays} if arrays else {}


def _stacked(value: Any, array: type) -> Any:
    """A list of like arrays is the same result as their stack, which a rewrite with vmap leaves in its place."""
    if not (isinstance(value, list) and value and all(isinstance(one, array) for one in value)):
        return None
    np = sys.modules["numpy"]
    if (
        len({(one.shape, one.dtype) for one in value}) > 1
        or len(value) * value[0].size > _PIECE * _VALUES_PER_LEAF
    ):
        return None
    rows = [row for one in value for row in _arrays(one)]
    return np.stack(rows) if len(rows) == len(value) else None


def _arrays_of_jax(value: Any, array: type) -> Iterable[Any]:
    return _arrays(value, array) if (stack := _stacked(value, array)) is None else [stack]


def summarise_variables(variables: Mapping[str, Any]) -> Summary:
    """Summarise the JAX arrays that a script has left. Its plain numbers may as well be settings or times."""
    jax = sys.modules.get("jax")
    found = (
        (f"{name} {index}", _summary(array))
        for name, value in variables.items()
        for index, array in enumerate(_arrays_of_jax(value, jax.Array) if jax else ())
    )
    return dict(islice(found, _MAX_LEAVES))
