"""Decides what an upgrade between any two releases changes. static/upgrade.js only looks the answer up."""

import math
import shlex
from bisect import bisect_left, bisect_right
from itertools import accumulate, combinations
from statistics import median
from typing import Any

from jaxperf.dashboard import wording
from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.history.curve import NOTICEABLE, Curve
from jaxperf.history.series import Series
from jaxperf.records.model import Result
from jaxperf.stats.intervals import log_ratio

# A value that leaves zero has an infinite log ratio, and counts as this one.
_LARGEST = 50.0
_MOST_NAMED = 8


def _backed_changes(
    curve: Curve, labels: dict[str, str], shown: list[str], column: dict[str, int], stretches: list[int]
) -> dict[str, Any]:
    """Return, for two stretches between steps, the direction that confirmed steps back and the steps to blame.

    Steps that cancel out back nothing, and nor do steps that explain less than half of the difference.
    """
    levels: dict[int, list[float]] = {}
    for name in filter(curve.values.__contains__, shown):
        levels.setdefault(stretches[column[name]], []).append(curve.points[name].value or 0.0)
    sign, backed = -1 if curve.benchmark.higher_is_better else 1, {}
    totals = [
        0.0,
        *accumulate(max(-_LARGEST, min(curve.worsening(s.before, s.after), _LARGEST)) for s in curve.steps),
    ]
    medians = {stretch: median(values) for stretch, values in levels.items()}
    for first, last in combinations(levels, 2):
        change = sign * log_ratio(medians[first], medians[last])
        net = totals[last] - totals[first]
        if change and net * math.copysign(1, change) >= max(
            math.log(NOTICEABLE), min(abs(change), _LARGEST) / 2
        ):
            along = [step for step in curve.steps[first:last] if step.slower == (change > 0)]
            lasting = [step for step in along if not step.fixed_in or stretches[column[step.fixed_in]] > last]
            backed[f"{first},{last}"] = {
                "slower": change > 0,
                "steps": [labels[step.after] for step in (lasting or along)[-_MOST_NAMED:]],
            }
    return backed


def _check(curve: Curve, pair: tuple[str, str], result: Result) -> dict[str, Any]:
    agrees = abs(result.worsening - curve.worsening(*pair)) <= math.log(NOTICEABLE)
    return {"verdict": result.verdict, "ratio": result.ratio, "agrees": agrees}


def _benchmark(
    curve: Curve, labels: dict[str, str], shown: list[str], column: dict[str, int]
) -> dict[str, Any]:
    info = curve.benchmark
    points = [curve.points.get(release) for release in shown]
    starts = [column[step.after] for step in curve.steps]
    stretches = [bisect_right(starts, place) for place in range(len(shown))]
    values = [point.value if point else None for point in points]
    return {
        "name": info.name,
        "label": wording.short_name(info.name),
        "description": info.description,
        "page": benchmark_page(info.name),
        "words": [wording.direction(rose, info.unit) for rose in (False, True)],
        "higher_is_better": info.higher_is_better,
        "values": values,
        # For each point: the values that are no clear difference from it.
        "alike": [
            value if value is None else sorted((value / NOTICEABLE, value * NOTICEABLE)) for value in values
        ],
        "stretches": stretches,
        "backed": _backed_changes(curve, labels, shown, column, stretches),
        "readings": [wording.point_words(point, info.unit) for point in points],
        "steps": [
            {
                "before": column[step.after] - 1 if step.before not in shown else column[step.before],
                "label": labels[step.after],
                "after": column[step.after],
                "fixed": column.get(step.fixed_in or ""),
                "anchor": f"step-{step.after}",
                "cause": wording.cause_words(step.diagnosis),
                "cures": [
                    {
                        "line": way.line,
                        "words": wording.workaround_words(way, step, info.unit),
                        "last": column.get(step.last_helped_by(way), -1),
                        "arguments": wording.quoted("-b", info.name, *wording.arguments_for(curve, way)),
                    }
                    for way in (step.diagnosis.workarounds if step.diagnosis else ())
                ],
            }
            for step in curve.steps
        ],
        "checks": {
            f"{column[before]},{column[after]}": _check(curve, (before, after), result)
            for (before, after), result in curve.checks.items()
            if {before, after} <= curve.values.keys() and before in shown and after in shown
        },
    }


def upgrade_data(series: Series, labels: dict[str, str], shown: list[str]) -> dict[str, Any]:
    """`shown` are the points on offer. Any other has the column of the next that is."""
    ranks = {name: index for index, name in enumerate(series.releases)}
    column = {name: bisect_left(shown, rank, key=ranks.__getitem__) for name, rank in ranks.items()}
    return {
        "releases": shown,
        "labels": [labels[name] for name in shown],
        "prefix": series.axis.prefix,
        "arguments": shlex.join(series.arguments),
        "benchmarks": [_benchmark(curve, labels, shown, column) for curve in series.curves.values()],
    }
