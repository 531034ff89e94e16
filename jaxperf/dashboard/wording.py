"""The words and commands that pages, tooltips and the feed share."""

import re
import shlex
from collections.abc import Sequence

from jaxperf.history.curve import Check, Curve, Point, Step
from jaxperf.history.series import Series
from jaxperf.records.diagnoses import Diagnosis, Workaround
from jaxperf.records.model import BenchmarkInfo, Machine, TargetInfo
from jaxperf.units import format_ratio, format_value

BRIDGED_MARK = "\N{DAGGER}"
_JAX_COMMITS = "https://github.com/jax-ml/jax/commit/"
_INERT = re.compile(r"[\w .,()'=+-]+")
_HARNESS_METHOD = re.compile(r"\.(time_call|track_count)(?=\(|$)")


def short_name(name: str) -> str:
    """A benchmark's name without the method that every benchmark of its kind shares."""
    return _HARNESS_METHOD.sub("", name, count=1)


def release_label(target: TargetInfo) -> str:
    name = (target.release or "")[:10] if target.release == target.commit else target.release
    return f"{name}{BRIDGED_MARK if target.bridged else ''}"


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


def doubt_words(point: Point | None) -> str:
    return " (uncertain)" if point and point.is_uncertain else ""


def hardware_words(check: Check | None, usual: Machine) -> str:
    return f", on other hardware ({check.cpu})" if check and check.cpu != usual.cpu else ""


def _quoted(word: str) -> str:
    """Most names hold apostrophes, which shlex quotes unreadably. Double quotes do where nothing expands."""
    return f'"{word}"' if "'" in word and _INERT.fullmatch(word) else shlex.quote(word)


def compare_command(
    before: str, after: str, name: str, arguments: Sequence[str], verb: str = "compare"
) -> str:
    return " ".join(map(_quoted, ["jaxperf", verb, before, after, "-b", name, *arguments]))


def step_command(
    curve: Curve, before: str, after: str, prefix: str, way: Workaround | None = None, verb: str = "compare"
) -> str:
    """Measures two points again, the later one with a way round if one is given."""
    setting = ["--head-env", f"{way.variable}={way.value}"] if way else []
    return compare_command(
        prefix + before, prefix + after, curve.benchmark.name, [*setting, *curve.arguments], verb
    )


def range_words(ratio: float, interval: tuple[float, float]) -> str:
    """An interval, the same way round as `ratio_words` gives its ratio."""
    low, high = interval if ratio >= 1 else (1 / interval[1], 1 / interval[0])
    return f"{times(low)} to {times(high)}"


def cause_words(diagnosis: Diagnosis | None) -> str:
    if not diagnosis:
        return ""
    cause = {"dependency": "a dependency", "jaxlib": "jaxlib or XLA"}.get(
        diagnosis.cause or "", diagnosis.cause
    )
    phase = f"Phase: {diagnosis.phase}." if diagnosis.phase else ""
    return " ".join(filter(None, (phase, cause and f"Cause: {cause}."))) or diagnosis.detail


def workaround_words(way: Workaround, unit: str) -> str:
    gain = f": {ratio_words(way.gain, unit)} than without it" if way.gain else ""
    return f"{way.words}{gain}."


def subject(series: Series, name: str) -> str:
    return series.commits[name].subject if name in series.commits else ""


def range_note(series: Series, step: Step) -> str:
    count = series.commits_between(step.before, step.after)
    return f"somewhere in {count + 1:,} commits" if count else ""


def commit_link(series: Series, commit: str | None, commit_url: str) -> str:
    """`commit_url` is asv's `show_commit_url`: the address that a hash follows."""
    prefix = _JAX_COMMITS if series.axis.package == "jax" else commit_url or series.commit_url
    return prefix + commit if commit and prefix.startswith(("https://", "http://")) else ""
