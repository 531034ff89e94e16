"""The words and commands that pages, tooltips and the feed share."""

import re
import shlex
from collections.abc import Sequence

from jaxperf.records.history import Point, Step
from jaxperf.records.model import BenchmarkInfo, TargetInfo
from jaxperf.units import format_ratio, format_value

BRIDGED_MARK = "\N{DAGGER}"
_INERT = re.compile(r"[\w .,()'=+-]+")
_HARNESS_METHOD = re.compile(r"\.(time_call|track_count)(?=\(|$)")


def short_name(name: str) -> str:
    """Without the method that every benchmark of its kind shares."""
    return _HARNESS_METHOD.sub("", name, count=1)


def release_label(target: TargetInfo) -> str:
    return f"{target.release}{BRIDGED_MARK if target.bridged else ''}"


def times(ratio: float) -> str:
    return format_ratio(ratio).replace("x", "\N{MULTIPLICATION SIGN}")


def direction(rose: bool, unit: str) -> str:
    return ("slower" if rose else "faster") if unit == "seconds" else ("higher" if rose else "lower")


def ratio_words(ratio: float, unit: str) -> str:
    return f"{times(max(ratio, 1 / ratio))} {direction(ratio > 1, unit)}"


def step_words(step: Step, benchmark: BenchmarkInfo) -> str:
    if step.ratio:
        return ratio_words(step.ratio, benchmark.unit)
    return "up from zero" if step.slower != benchmark.higher_is_better else "down to zero"


def point_words(point: Point | None, unit: str) -> str:
    if point is None:
        return "not measured"
    return point.status if point.value is None else format_value(point.value, unit)


def _quoted(word: str) -> str:
    """Most names hold apostrophes, which shlex quotes unreadably. Double quotes do where nothing expands."""
    return f'"{word}"' if "'" in word and _INERT.fullmatch(word) else shlex.quote(word)


def compare_command(before: str, after: str, name: str, arguments: Sequence[str]) -> str:
    return " ".join(map(_quoted, ["jaxperf", "compare", before, after, "-b", name, *arguments]))
