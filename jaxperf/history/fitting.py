"""From a benchmark's records to its curve. Points and steps come from one fit, so they cannot disagree."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median

from jaxperf.history.curve import Check, Curve, Point, Step
from jaxperf.records.model import BenchmarkInfo, Reading, Record
from jaxperf.stats.levels import Round, fit_levels
from jaxperf.stats.pooling import pooled


def _rows(name: str, records: Sequence[Record]) -> Iterator[tuple[str, dict[str, Reading]]]:
    """Each round's kind, and its readings by point. A confirmation that was resumed stores some rounds twice."""
    seen: set[object] = set()
    for record in records:
        rows = [
            {t.release: reading for t, reading in zip(record.targets, row, strict=True) if t.release}
            for row in record.rounds[name]
        ]
        keys = [tuple((point, reading.samples) for point, reading in row.items()) for row in rows]
        is_repeated = record.kind == "confirmation"
        yield from (
            (record.kind, r) for r, key in zip(rows, keys, strict=True) if not (is_repeated and key in seen)
        )
        seen.update(keys if is_repeated else ())


def _round(kind: str, row: dict[str, Reading]) -> Round:
    """Samples of one turn were taken back to back, so each is measured against the others of its turn."""
    logs = {
        point: [math.log(s) for s in r.samples]
        for point, r in row.items()
        if r.samples and min(r.samples) > 0
    }
    turns = [fmean(turn) for turn in zip(*logs.values(), strict=False)]
    return Round(
        {
            point: median(own - shared for own, shared in zip(samples, turns, strict=False))
            for point, samples in logs.items()
        },
        kind,
    )


def rounds_of(name: str, records: Sequence[Record]) -> list[Round]:
    return [found for kind, row in _rows(name, records) if (found := _round(kind, row)).logs]


def _as_measured(name: str, sweeps: Sequence[Record]) -> dict[str, Point]:
    """Each point on its own, as its first complete sweep gave it."""
    points: dict[str, Point] = {}
    for record in sweeps:
        for target, readings in zip(record.targets, zip(*record.rounds[name], strict=True), strict=True):
            # A failure to run today does not erase what was measured before.
            if not (release := target.release) or points.get(release, Point("")).value is not None:
                continue
            if trouble := next((reading for reading in readings if reading.status != "measured"), None):
                points[release] = Point(release, status=trouble.status, reason=trouble.reason)
            else:
                values = [median(reading.samples) for reading in readings]
                points[release] = Point(release, median(values), (min(values), max(values)), joined=False)
    return points


def _fit(curve: Curve, records: Sequence[Record], first_to_last: Iterable[str]) -> None:
    """The curve is drawn at the level of the first point that was measured."""
    rows = _rows(curve.benchmark.name, records)
    values: dict[str, set[float]] = defaultdict(set)
    for name, reading in (item for _, row in rows for item in row.items()):
        values[name].update(reading.samples)
    is_exact = curve.benchmark.unit != "seconds" and all(len(seen) <= 1 for seen in values.values())
    rounds = [] if is_exact else rounds_of(curve.benchmark.name, records)
    own = fit_levels(rounds) if rounds else None
    checks = curve.checks
    alike = [pair for pair in pairwise(curve.measured) if not (pair in checks and checks[pair].changed)]
    curve.levels = levels = own and pooled(own, alike)
    anchors: list[Point] = []
    for point in [curve.points[name] for name in first_to_last]:
        name, value = point.release, point.value
        if value is None:
            continue
        if not own or not levels or value <= 0 or name not in levels.place:
            curve.points[name] = Point(name, value, point.interval, joined=len(values[name]) == 1)
            continue
        anchor = next((other for other in anchors if levels.are_joined(other.release, name)), point)
        anchors += [point] * (anchor is point)
        origin = math.log(anchor.value or 0) - own.level(anchor.release)
        level, unpooled = (float(f"{math.exp(origin + fit.level(name)):.12g}") for fit in (levels, own))
        factor = math.exp(levels.reach([anchor.release], [name]))
        is_joined = anchor is anchors[0]
        interval = (level / factor, level * factor) if is_joined else point.interval
        curve.points[name] = Point(
            name, level, interval, joined=is_joined, unpooled=None if levels is own else unpooled
        )


def _steps(curve: Curve) -> Iterator[Step]:
    deciding = curve.deciding
    for pair in pairwise(curve.measured):
        if not (check := deciding.get(pair)) or not check.result.changed:
            continue
        slower, worsening = check.result.verdict == "slower", curve.worsening(*pair)
        # The rest of the evidence can outweigh a verdict, as where that came from other hardware.
        if worsening * (1 if slower else -1) < min(abs(check.result.worsening), 1.0) / 4:
            continue
        before, after = (curve.points[name].value or 0.0 for name in pair)
        ratio = after / before if before * after > 0 else None
        factor = math.exp(curve.reach(*pair))
        interval = (ratio / factor, ratio * factor) if ratio and math.isfinite(factor) else None
        yield Step(*pair, slower, ratio, interval, check.created)


def _excesses(name: str, records: Sequence[Record]) -> dict[str, float]:
    found: dict[str, float] = {}
    for point, reading in (item for _, row in _rows(name, records) for item in row.items()):
        if reading.watch:
            found[point] = max(0.0, min(reading.excess, found.get(point, math.inf)))
    return found


def _of_means(name: str, record: Record) -> Record:
    """Return the record with only its watches, each as one sample. One that has none stays as it is."""
    watched = [
        [replace(reading, samples=(reading.watch.mean,)) if reading.watch else reading for reading in row]
        for row in record.rounds[name]
        if any(reading.watch for reading in row)
    ]
    return replace(record, rounds={name: watched}) if watched else record


def fitted_curve(benchmark: BenchmarkInfo, records: Sequence[Record], order: Iterable[str]) -> Curve:
    """Fit a benchmark's curve to its records, which must all hold it and come oldest first."""
    verdicts = (result for record in records for result in record.results if result.name == benchmark.name)
    if is_of_means := any(result.changed and result.basis == "mean" for result in verdicts):
        records = [_of_means(benchmark.name, record) for record in records]
    points = _as_measured(benchmark.name, [record for record in records if record.kind == "sweep"])
    curve = Curve(benchmark, {name: points[name] for name in order if name in points})
    curve.is_of_means, curve.excess = is_of_means, _excesses(benchmark.name, records)
    curve.arguments, curve.started = records[-1].arguments, records[0].created
    curve.comparisons = [
        Check(
            record.targets[0].release or "",
            record.targets[-1].release or "",
            result,
            record.created,
            record.machine.cpu,
        )
        for record in records
        for result in record.results
        if result.name == benchmark.name
    ]
    _fit(curve, records, points)
    curve.steps = list(_steps(curve))
    return curve
