"""Curves along an axis, derived from sweep and confirmation records."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Literal

from packaging.version import Version

from jaxperf.records import series as grouping
from jaxperf.records import store
from jaxperf.records.model import AxisInfo, BenchmarkInfo, Machine, Reading, Record, Result, TargetInfo
from jaxperf.records.series import SeriesKey
from jaxperf.stats.intervals import pair_log_ratio, trimmed_estimate


@dataclass(frozen=True)
class Point:
    release: str
    value: float | None = None
    interval: tuple[float, float] | None = None
    status: Literal["measured", "failed", "skipped"] = "measured"
    reason: str = ""
    joined: bool = True
    """False where no reference was measured beside it, so that it carries the machine's drift."""


@dataclass(frozen=True)
class Step:
    """A change between neighbouring measured releases that a paired comparison confirmed."""

    before: str
    after: str
    slower: bool
    ratio: float | None
    """None for a count that leaves or reaches zero."""
    interval: tuple[float, float] | None
    confirmed: str
    fixed_in: str | None = None
    """For a regression: the confirmed step that brought the curve back to where it was."""


@dataclass
class Curve:
    benchmark: BenchmarkInfo
    points: dict[str, Point]
    """By their names on the axis, in its order."""
    steps: list[Step] = field(default_factory=list)
    checks: dict[tuple[str, str], Result] = field(default_factory=dict)
    """The latest paired comparison of each two releases, whatever its verdict."""
    arguments: tuple[str, ...] = ()
    """The options, such as --suite, that measure this benchmark again."""
    started: str = ""
    """When its first point was measured."""


@dataclass
class Series:
    """All that one machine measured along one axis, on one device, at one size and with one set-up."""

    key: SeriesKey
    name: str
    machine: Machine
    reference: str
    releases: dict[str, TargetInfo]
    """The points of the axis, in order. On an axis of commits, each is a commit."""
    curves: dict[str, Curve]
    arguments: tuple[str, ...] = ()
    other_hardware: tuple[Machine, ...] = ()
    """What else measured under the machine's name, as CI runners do."""

    @property
    def device(self) -> str:
        return self.key.device

    @property
    def size(self) -> str:
        return self.key.size

    @property
    def axis(self) -> AxisInfo:
        return self.key.axis


def in_order(targets: Mapping[str, TargetInfo]) -> dict[str, TargetInfo]:
    """Points in the order of their axis: by rank where they have one, and otherwise by version."""
    ranks = {name: target.rank for name, target in targets.items()}
    return {
        name: targets[name]
        for name in sorted(targets, key=lambda n: Version(n) if ranks[n] is None else ranks[n] or 0)
    }


def same_code(old: BenchmarkInfo, measured: str, new: BenchmarkInfo) -> bool:
    """Whether a benchmark that was measured at that time ran the code that `new` describes."""
    if old.version != new.version:
        return False
    if old.inputs is None:  # Format 1 kept no hash of imported files, so their age must tell.
        return not new.inputs or (new.edited or "") < measured
    return old.inputs == new.inputs


def _typical(readings: Sequence[Reading]) -> float:
    return median(median(reading.samples) for reading in readings)


def _works(readings: Sequence[Reading]) -> bool:
    return all(reading.status == "measured" for reading in readings)


def _point(
    release: str, readings: Sequence[Reading], reference: Sequence[Reading], level: float | None
) -> Point:
    for reading in readings:
        if reading.status != "measured":
            return Point(release, status=reading.status, reason=reading.reason)
    if level is not None and _works(reference):
        ratios = [pair_log_ratio(a.samples, b.samples) for a, b in zip(reference, readings, strict=True)]
        if level > 0 and all(map(math.isfinite, ratios)):
            estimate = trimmed_estimate(ratios)
            low, high = estimate.interval()
            return Point(
                release, level * math.exp(estimate.centre), (level * math.exp(low), level * math.exp(high))
            )
    values = [median(reading.samples) for reading in readings]
    return Point(release, median(values), (min(values), max(values)), joined=len(set(values)) == 1)


def _points(name: str, sweeps: Sequence[Record]) -> dict[str, Point]:
    """Each release is its ratio to the reference beside it, times the level the reference first had."""
    levels: dict[str, float] = {}
    points: dict[str, Point] = {}
    for record in sweeps:
        columns = list(zip(*record.rounds[name], strict=True))
        reference = record.targets[0].release or ""
        if reference not in levels and _works(columns[0]):
            known = points.get(reference)
            levels[reference] = known.value if known and known.value is not None else _typical(columns[0])
        for target, readings in zip(record.targets, columns, strict=True):
            if target.release:
                point = _point(target.release, readings, columns[0], levels.get(reference))
                # A failure to run today does not erase what was measured before.
                if point.value is not None or points.get(target.release, point).value is None:
                    points[target.release] = point
    return points


def neighbours(curve: Curve) -> list[tuple[Point, Point]]:
    measured = [point for point in curve.points.values() if point.value is not None]
    return list(pairwise(measured))


def allowed_after_fix(ratio: float | None) -> float:
    """A regression is fixed once within 10%, or a quarter of its size on a log scale, but at most 1.5x."""
    return min(1.5, max(1.1, math.pow(ratio or 1, 0.25)))


def _fix_of(step: Step, later: Iterable[Step], curve: Curve) -> str | None:
    was = curve.points[step.before].value or 0.0
    margin = allowed_after_fix(step.ratio and max(step.ratio, 1 / step.ratio))

    def is_back(value: float) -> bool:
        return value >= was / margin if curve.benchmark.higher_is_better else value <= was * margin

    return next((s.after for s in later if not s.slower and is_back(curve.points[s.after].value or 0)), None)


def _steps(curve: Curve, dates: dict[tuple[str, str], str]) -> list[Step]:
    steps = []
    for before, after in neighbours(curve):
        pair = (before.release, after.release)
        if not (result := curve.checks.get(pair)) or not result.changed:
            continue
        rose = (result.verdict == "slower") != result.higher_is_better
        rise = (after.value or 0.0) - (before.value or 0.0)
        # Points and check can disagree where they ran on other hardware or another Python. Then neither counts.
        if rise >= 0 if rose else rise <= 0:
            slower = rose != curve.benchmark.higher_is_better
            steps.append(Step(*pair, slower, result.ratio, result.interval, dates[pair]))
    return [
        replace(step, fixed_in=_fix_of(step, steps[index + 1 :], curve)) if step.slower else step
        for index, step in enumerate(steps)
    ]


def _other_hardware(first: Machine, records: Sequence[Record]) -> tuple[Machine, ...]:
    # Not by memory, which differs by a few pages between runners of one kind.
    kinds = {replace(record.machine, ram=0): record.machine for record in records}
    return tuple(machine for kind, machine in kinds.items() if kind != replace(first, ram=0))


def _latest_versions(sweeps: Sequence[Record]) -> dict[str, BenchmarkInfo]:
    latest: dict[str, BenchmarkInfo] = {}
    for benchmark in (benchmark for record in sweeps for benchmark in record.benchmarks):
        known = latest.get(benchmark.name)
        # A new checkout makes old code look freshly edited.
        is_same = known and (known.version, known.inputs) == (benchmark.version, benchmark.inputs)
        latest[benchmark.name] = replace(benchmark, edited=known.edited) if known and is_same else benchmark
    return latest


def _curve(benchmark: BenchmarkInfo, records: Sequence[Record], order: Iterable[str]) -> Curve:
    points = _points(benchmark.name, [record for record in records if record.kind == "sweep"])
    curve = Curve(benchmark, {name: points[name] for name in order if name in points})
    curve.arguments, curve.started = records[-1].arguments, records[0].created
    dates = {}
    for record in records:
        for result in (result for result in record.results if result.name == benchmark.name):
            pair = (record.targets[0].release or "", record.targets[-1].release or "")
            curve.checks[pair], dates[pair] = result, record.created
    curve.steps = _steps(curve, dates)
    return curve


def _series(key: SeriesKey, name: str, records: Sequence[Record]) -> Series:
    sweeps = [record for record in records if record.kind == "sweep"]
    # Only a benchmark's latest version is drawn: old and new numbers never share a curve.
    latest = _latest_versions(sweeps)
    holding: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        for benchmark in record.benchmarks:
            current = latest.get(benchmark.name)
            if (
                current
                and same_code(benchmark, record.created, current)
                and record.rounds.get(benchmark.name)
            ):
                holding[benchmark.name].append(record)
    releases = in_order({t.release: t for record in sweeps for t in record.targets if t.release})
    curves = {
        benchmark: _curve(latest[benchmark], holding[benchmark], releases) for benchmark in sorted(holding)
    }
    last, machine = (
        sweeps[-1],
        sweeps[0].machine,
    )  # Curves are drawn at the level that the first one measured.
    others = _other_hardware(machine, records)
    return Series(key, name, machine, last.targets[0].release or "", releases, curves, last.arguments, others)


def build_history(records: Iterable[Record]) -> list[Series]:
    """`records` come oldest first."""
    grouped = grouping.group(records)
    names = grouping.names(grouped)
    history = (_series(key, names[key], found) for key, found in grouped.items())
    return sorted(history, key=lambda series: (series.name, series.device, series.size))


def load_history(results: Path) -> list[Series]:
    return build_history(store.load_all(results, "sweep", "confirmation"))
