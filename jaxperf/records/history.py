"""Curves over releases, derived from sweep and confirmation records."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Literal

from packaging.version import Version

from jaxperf.records import store
from jaxperf.records.model import BenchmarkInfo, Machine, Reading, Record, Result, TargetInfo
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
    """By release, in version order."""
    steps: list[Step] = field(default_factory=list)
    checks: dict[tuple[str, str], Result] = field(default_factory=dict)
    """The latest paired comparison of each two releases, whatever its verdict."""
    arguments: tuple[str, ...] = ()
    """The options, such as --suite, that measure this benchmark again."""


@dataclass
class Series:
    """All that one machine measured on one device at one size."""

    machine: Machine
    device: str
    size: str
    reference: str
    releases: dict[str, TargetInfo]
    """In version order."""
    curves: dict[str, Curve]
    arguments: tuple[str, ...] = ()
    other_hardware: tuple[Machine, ...] = ()
    """What else measured under the machine's name, as CI runners do."""


def series_key(record: Record) -> tuple[str, str, str]:
    return record.machine.name, record.targets[0].device, record.size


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
    return {release: points[release] for release in sorted(points, key=Version)}


def neighbours(curve: Curve) -> list[tuple[Point, Point]]:
    measured = [point for point in curve.points.values() if point.value is not None]
    return list(pairwise(measured))


def allowed_after_fix(ratio: float | None) -> float:
    """A regression is fixed once within 10%, or a quarter of its size on a log scale, but at most 1.5x."""
    return min(1.5, max(1.1, math.pow(ratio or 1, 0.25)))


def _fix_of(step: Step, later: Iterable[Step], curve: Curve) -> str | None:
    allowed = (curve.points[step.before].value or 0.0) * allowed_after_fix(step.ratio)
    return next(
        (s.after for s in later if not s.slower and (curve.points[s.after].value or 0) <= allowed), None
    )


def _goes_against(result: Result, before: Point, after: Point) -> bool:
    """Points and check can disagree where they ran on other hardware or another Python. Then neither counts."""
    rise = (after.value or 0.0) - (before.value or 0.0)
    return rise < 0 if result.verdict == "slower" else rise > 0


def _steps(curve: Curve, dates: dict[tuple[str, str], str]) -> list[Step]:
    steps = []
    for before, after in neighbours(curve):
        pair = (before.release, after.release)
        if (result := curve.checks.get(pair)) and result.changed and not _goes_against(result, before, after):
            steps.append(Step(*pair, result.verdict == "slower", result.ratio, result.interval, dates[pair]))
    return [
        replace(step, fixed_in=_fix_of(step, steps[index + 1 :], curve)) if step.slower else step
        for index, step in enumerate(steps)
    ]


def _other_hardware(first: Machine, records: Sequence[Record]) -> tuple[Machine, ...]:
    # Not by memory, which differs by a few pages between runners of one kind.
    kinds = {replace(record.machine, ram=0): record.machine for record in records}
    return tuple(machine for kind, machine in kinds.items() if kind != replace(first, ram=0))


def _series(records: Sequence[Record]) -> Series:
    sweeps = [record for record in records if record.kind == "sweep"]
    # Only a benchmark's latest version is drawn: old and new numbers never share a curve.
    latest = {benchmark.name: benchmark for record in sweeps for benchmark in record.benchmarks}
    holding: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        for benchmark in record.benchmarks:
            current = latest.get(benchmark.name)
            if current and current.version == benchmark.version and record.rounds.get(benchmark.name):
                holding[benchmark.name].append(record)
    curves = {}
    for name in sorted(holding):
        curve = curves[name] = Curve(
            latest[name], _points(name, [r for r in holding[name] if r.kind == "sweep"])
        )
        curve.arguments = holding[name][-1].arguments
        dates = {}
        for record in holding[name]:
            for result in (result for result in record.results if result.name == name):
                pair = (record.targets[0].release or "", record.targets[-1].release or "")
                curve.checks[pair], dates[pair] = result, record.created
        curve.steps = _steps(curve, dates)
    releases = {target.release: target for record in sweeps for target in record.targets if target.release}
    last = sweeps[-1]
    ordered = {release: releases[release] for release in sorted(releases, key=Version)}
    reference = last.targets[0].release or ""
    machine = sweeps[0].machine  # Curves are drawn at the level that it measured.
    others = _other_hardware(machine, records)
    return Series(
        machine, last.targets[0].device, last.size, reference, ordered, curves, last.arguments, others
    )


def build_history(records: Iterable[Record]) -> list[Series]:
    """One series for each machine, device and size. `records` come oldest first."""
    grouped: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for record in records:
        if record.kind != "comparison":
            grouped[series_key(record)].append(record)
    return [_series(group) for _, group in sorted(grouped.items()) if any(r.kind == "sweep" for r in group)]


def load_history(results: Path) -> list[Series]:
    return build_history(store.load_all(results, "sweep", "confirmation"))
