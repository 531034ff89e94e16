"""Whether the two sides computed the same thing. What varies between the processes of one side is no result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxperf.probe.protocol import ArraySummary, Summary

# Reordered float32 sums differ in the fourth digit; that is not worth a warning.
_TOLERANCE = 1e-3
# What float32 rounding leaves of a result that should be zero.
_ROUNDING = 1e-7


class Agreement(NamedTuple):
    differs: bool | None = None
    """None where nothing could be compared."""
    note: str = ""


def _gap(old: Sequence[float], new: Sequence[float]) -> float:
    """Return the largest difference between two arrays of one type, as a share of the first's largest value."""
    scale = max((abs(value) for value in old if math.isfinite(value)), default=0.0)
    unequal = ((a, b) for a, b in zip(old, new, strict=True) if repr(a) != repr(b))
    gaps = (abs(a - b) if math.isfinite(a - b) else math.inf for a, b in unequal)
    return max(gaps, default=0.0) / (scale + _ROUNDING / _TOLERANCE)


def _repeats(first: ArraySummary, later: ArraySummary | None) -> bool:
    """A lone number must repeat exactly, as it may be a time that the program took."""
    kind, values = first
    if later is None or later[0] != kind:
        return False
    return _gap(values, later[1]) <= (0.0 if kind.endswith("[]") else _TOLERANCE)


def _repeated(processes: Sequence[Summary]) -> Summary:
    first, *later = processes
    return {
        place: array
        for place, array in first.items()
        if all(_repeats(array, one.get(place)) for one in later)
    }


def agreement(pairs: Sequence[Sequence[Summary]]) -> Agreement:
    """Compare the results of base and head, given for each pair. No value of theirs goes into the note."""
    if len(pairs) < 2:
        return Agreement()
    base, head = map(_repeated, zip(*pairs, strict=True))
    shared = [(base[place], head[place]) for place in base if place in head]
    for (old_kind, old), (new_kind, new) in shared:
        if old_kind != new_kind:
            return Agreement(
                True, f"it returns different dtypes or shapes: {new_kind} against base's {old_kind}"
            )
        if (gap := _gap(old, new)) > _TOLERANCE:
            size = f", by up to {100 * gap:.2g}% of base's largest" if gap < 1 else ""
            return Agreement(True, f"it computes different values{size}")
    return Agreement(False if any(values for (_, values), _ in shared) else None)
