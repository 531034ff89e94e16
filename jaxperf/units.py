"""Numbers as people read them."""

import re
from collections.abc import Callable, Sequence

_RATE = re.compile(
    r"(/|\bper[ _-]|_per_)\s*([mµun]?s|secs?|seconds?|min|minutes?|h|hr|hours?)\b|s\^?-1|hz\b|throughput|speed-?up"
    r"|\b([kmgtp](fl)?ops|[kmg]?bps|[fiqrst]ps)\b",
    re.IGNORECASE,
)

_SCALES = {
    "seconds": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}


def is_rate(unit: str) -> bool:
    """Whether the unit counts something for each unit of time, so that more is better."""
    return bool(_RATE.search(unit))


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number:.3g}"


def format_value(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    if unit not in _SCALES:
        return _three_digits(value) + ("" if unit in ("count", "unit") else f" {unit}")
    scales = _SCALES[unit]
    size, suffix = next((scale for scale in scales if abs(value) >= scale[0] * 0.9995), scales[-1])
    return f"{_three_digits(value / size)} {suffix}" if value else "0"


def format_ratio(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.2f}x" if 0.1 <= ratio < 10 else f"{_three_digits(ratio)}x"


def format_interval(interval: tuple[float, float] | None) -> str:
    return " to ".join(format_ratio(end).removesuffix("x") for end in interval) if interval else "-"


def format_duration(seconds: float) -> str:
    """A rough duration in words, for a time that is still to come."""
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{max(1, seconds):.0f} s"


def a_few(names: Sequence[str], quoted: Callable[[str], str] = str, most: int = 6) -> str:
    """Return the first of the names, and how many more there are."""
    shown = ", ".join(map(quoted, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
