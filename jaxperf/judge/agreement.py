"""Whether the two sides computed the same thing. What varies between the processes of one side is no result."""

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from statistics import median_low
from typing import NamedTuple

from jaxperf.probe.protocol import ArraySummary, Facts, Printed, Said, Summary
from jaxperf.probe.witness.facts import Effect

# Reordered float32 sums differ in the fourth digit; that is not worth a warning.
_TOLERANCE = 1e-3
# What float32 rounding leaves of a result that should be zero.
_ROUNDING = 1e-7
# A printed number below this is taken for the error of a check, such as the largest difference of two arrays.
_PRINTED_ROUNDING = 1e-5
_FLAWS = ("", "inf", "nan")


class Agreement(NamedTuple):
    differs: bool | None = None
    """None where nothing could be compared."""
    note: str = ""
    texts: tuple[str, ...] = ()
    """The first printed texts that differ, which are for the terminal alone."""


def _flaws(facts: Facts) -> dict[str, str]:
    """A summary begins with the array's mean size, which is inf or nan if any of its values is."""
    sizes = {place: values[0] for place, (_, values) in facts.get("values", {}).items() if values}
    returned = {place: "" if math.isfinite(size) else str(size) for place, size in sizes.items()}
    return returned | facts.get("flaws", {})


def _is_more_flawed(side: Facts, other: Facts) -> bool:
    """Places that only one side has count only for a first nan, as a variable may have been renamed."""
    own, others = _flaws(side), _flaws(other)
    if "nan" in own.values() and "inf" in others.values() and "nan" not in others.values():
        return True
    return any(_FLAWS.index(flaw) > _FLAWS.index(others.get(place, flaw)) for place, flaw in own.items())


def counts_as_finite(side: Facts, others: Sequence[Facts]) -> bool:
    """An inf that both sides of a pair hold, such as a mask's, must not hide that one of them has a further one."""
    if side.get("finite", True):
        return True
    return len(others) == 1 and _is_more_flawed(others[0], side) and not _is_more_flawed(side, others[0])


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


def _are_close(old: str, new: str) -> bool:
    """Whole numbers must be equal. Others may differ by the tolerance, and by one in their last digit."""
    if old == new or all(number.lstrip("-").isdigit() for number in (old, new)):
        return float(old) == float(new)
    # NumPy prints 2. for 2.0000001, so it is the finer of the two that tells the precision.
    digit = 10.0 ** min(0, *(int(Decimal(number).as_tuple().exponent) for number in (old, new)))
    digit = digit if digit < 1 else 0.0
    return math.isclose(
        float(old), float(new), rel_tol=_TOLERANCE, abs_tol=max(1.01 * digit, _PRINTED_ROUNDING)
    )


def _text_differs(base: Sequence[Said], head: Sequence[Said]) -> bool | None:
    """Compare one text, as each process printed it. Where a number varies, so may its unit, and words do not count."""
    if any(len({len(said[1]) for said in side}) > 1 for side in (base, head)):
        return None
    old, new = (
        [set(column) for column in zip(*(said[1] for said in side), strict=True)] for side in (base, head)
    )
    words = [{said[0] for said in side} for side in (base, head)]
    if all(len(values) == 1 for values in (*old, *new, *words)) and (
        words[0] != words[1] or len(old) != len(new)
    ):
        return True
    steady = [
        (*a, *b) for a, b in zip(old, new, strict=False) if len(a) == len(b) == 1 and len(old) == len(new)
    ]
    return not all(_are_close(*numbers) for numbers in steady) if steady else None


def printed_agreement(pairs: Sequence[Sequence[Printed]]) -> Agreement:
    """Compare what base and head printed, given for each pair, line by line of the user's code."""
    found: list[tuple[int, Agreement]] = []
    differs = None
    for place in dict.fromkeys(place for side in pairs[0] for place in side) if len(pairs) > 1 else ():
        base, head = ([pair[side].get(place, (0, [])) for pair in pairs] for side in (0, 1))
        counts = [{count for count, _ in side} for side in (base, head)]
        if any(len(count) > 1 for count in counts):
            continue
        texts = (zip(*(texts for _, texts in side), strict=True) for side in (base, head))
        for number, (old, new) in enumerate(zip(*texts, strict=False), 1):
            if (answer := _text_differs(old, new)) is False:
                differs = False
            elif answer:
                loop_pass, is_repeated = old[0][2], base[0][0] > 1
                when = (
                    f", first in pass {loop_pass:,}" if loop_pass else f", first in its text number {number}"
                )
                note = f"it prints other values at {place}{when * is_repeated}"
                found.append((loop_pass, Agreement(True, note, (old[-1][3], new[-1][3]))))
                break
        else:
            if counts[0] != counts[1]:
                note = f"{place} prints {head[0][0]:,} times, against base's {base[0][0]:,}"
                found.append((sys.maxsize, Agreement(True, note)))
    return min(found, key=lambda one: one[0])[1] if found else Agreement(differs)


def effects_agree(old: Effect, new: Effect) -> bool:
    """Compare one effect of two whole runs. Each value is held to its own size, so a large one hides no small one."""
    forms = {(one["exact"], len(one["numbers"]), len(one["sums"])) for one in (old, new)}
    if len(forms) > 1:
        return False
    # A value near zero is what is left of larger ones, and carries their rounding.
    floor = _ROUNDING + _TOLERANCE / 10 * median_low([size for _, size in old["sums"]] or [0.0])
    sums = zip(old["sums"], new["sums"], strict=True)
    numbers = (pair for pair in zip(old["numbers"], new["numbers"], strict=True) if pair[0] != pair[1])
    try:
        return all(abs(a - b) <= _TOLERANCE * size + floor for (a, size), (b, _) in sums) and all(
            _are_close(*pair) for pair in numbers
        )
    except (ValueError, ArithmeticError):  # One of them was hidden as a secret.
        return False
