"""The words and commands that pages, tooltips and the feed share."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping

from jaxperf.history.curve import Curve, Point, Step
from jaxperf.history.series import Series
from jaxperf.judge.rule import allowed_after_fix
from jaxperf.records.diagnoses import Diagnosis, Workaround
from jaxperf.records.model import JAX_RELEASES, BenchmarkInfo, Machine, TargetInfo
from jaxperf.units import format_ratio, format_value

BRIDGED_MARK = "\N{DAGGER}"
_JAX_COMMITS = "https://github.com/jax-ml/jax/commit/"
_XLA_RANGE = "https://github.com/openxla/xla/compare/{}...{}"
_JAX_RANGE = "https://github.com/jax-ml/jax/compare/jax-v{}...jax-v{}"
_PHASES = {
    "import": "loading JAX",
    "trace": "running your Python to record its operations",
    "lower": "translating the recorded operations for the compiler",
    "compile": "XLA building machine code",
    "dispatch": "the overhead of starting each call, before any arithmetic",
    "execute": "running the compiled code",
    "memory": "how much memory it takes",
}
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


def hardware_words(machine: Machine) -> str:
    return f"{machine.processor}, {machine.cores} cores"


def found_elsewhere(diagnosis: Diagnosis, usual: Machine) -> str:
    machine = diagnosis.machine
    return "" if machine.is_like(usual) else f" Found on other hardware: {hardware_words(machine)}."


def _quoted(word: str) -> str:
    """Most names hold apostrophes, which shlex quotes unreadably. Double quotes do where nothing expands."""
    return f'"{word}"' if "'" in word and _INERT.fullmatch(word) else shlex.quote(word)


def quoted(*words: str) -> str:
    return " ".join(map(_quoted, words))


def arguments_for(curve: Curve, way: Workaround | None) -> list[str]:
    return [*(["--head-env", f"{way.variable}={way.value}"] if way else []), *curve.arguments]


def step_command(
    curve: Curve, before: str, after: str, prefix: str, way: Workaround | None = None, verb: str = "compare"
) -> str:
    """Measures two points again, the later one with a way round if one is given."""
    targets = prefix + before, prefix + after
    return quoted("jaxperf", verb, *targets, "-b", curve.benchmark.name, *arguments_for(curve, way))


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
    phase = f"Phase: {diagnosis.phase}, {_PHASES[diagnosis.phase]}." if diagnosis.phase else ""
    return " ".join(filter(None, (phase, cause and f"Cause: {cause}."))) or diagnosis.detail


def workaround_words(way: Workaround, step: Step, unit: str) -> str:
    """Return what follows the setting itself."""
    gain = f": {ratio_words(way.gain, unit)} than without it, in {step.after}" if way.gain else ""
    return f"{way.words.removeprefix(way.line).strip()}{gain}."


def reach_words(curve: Curve, step: Step, way: Workaround) -> str:
    last = step.last_helped_by(way)
    span = f"in {last}" if last == step.after else f"from {step.after} to {last}"
    if last == curve.measured[-1]:
        return f"It works {span}, the newest measured."
    if last == step.after and not way.works_up_to:
        return f"It works {span}, and was not tried later."
    return f"It works {span}, and is not known to work later."


def outcome_words(curve: Curve, step: Step, labels: Mapping[str, str]) -> str:
    """Only a confirmed step can be named as the fix."""
    if step.status == "unfixed":
        return "Unfixed"
    if not step.fixed_in:
        return f"Not settled, now {times(step.now)}" if step.now else "Not settled"
    is_a_step = any(other.after == step.fixed_in and not other.slower for other in curve.steps)
    return f"{'Fixed in' if is_a_step else 'Back to its level by'} {labels[step.fixed_in]}"


def easing_words(curve: Curve, step: Step, labels: Mapping[str, str]) -> str:
    """Name the improvement that took away most of a regression, if it did not fix it."""
    size = math.exp(min(curve.worsening(step.before, step.after), 50))
    for later in curve.steps[curve.steps.index(step) + 1 :]:
        left = curve.worsening(step.before, later.after)
        if step.fixed_in in curve.measured[: curve.measured.index(later.after) + 1]:
            break
        if not later.slower and 0 < left <= math.log(allowed_after_fix(size)):
            return f"Most of it went in {labels[later.after]}, which left {times(math.exp(left))}."
    return ""


def ranges(series: Series, step: Step) -> dict[str, str]:
    """Return links to the commits among which the cause lies, where no single one is known."""
    found = step.diagnosis
    if series.axis != JAX_RELEASES or (found and found.commit):
        return {}
    if found and found.xla_range:
        return {"XLA's commits": _XLA_RANGE.format(*found.xla_range)}
    return {"JAX's commits": _JAX_RANGE.format(step.before, step.after)}


def dates_words(curves: Iterable[Curve]) -> str:
    days = sorted(day[:10] for curve in curves for day in (curve.started, curve.updated) if day)
    if not days:
        return ""
    return f"Measured on {days[0]}." if days[0] == days[-1] else f"Measured from {days[0]} to {days[-1]}."


def subject(series: Series, name: str) -> str:
    return series.commits[name].subject if name in series.commits else ""


def range_note(series: Series, step: Step) -> str:
    count = series.commits_between(step.before, step.after)
    return f"somewhere in {count + 1:,} commits" if count else ""


def commit_link(series: Series, commit: str | None, commit_url: str) -> str:
    """`commit_url` is asv's `show_commit_url`: the address that a hash follows."""
    prefix = _JAX_COMMITS if series.axis.package == "jax" else commit_url or series.commit_url
    return prefix + commit if commit and prefix.startswith(("https://", "http://")) else ""
