"""Decides what an upgrade between any two releases changes. static/upgrade.js only looks the answer up."""

import math
import shlex
from bisect import bisect_right
from itertools import combinations
from statistics import median
from typing import Any

from jaxperf.dashboard import wording
from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.history.curve import NOTICEABLE, Curve
from jaxperf.history.series import Series
from jaxperf.stats.intervals import log_ratio


def _backed_changes(curve: Curve, column: dict[str, int], stretches: list[int]) -> dict[str, Any]:
    """Return, for two stretches between steps, the direction that confirmed steps back and the steps to blame.

    Steps that cancel out back nothing, and nor do steps that explain less than half of the difference.
    """
    levels: dict[int, list[float]] = {}
    for name in curve.measured:
        levels.setdefault(stretches[column[name]], []).append(curve.points[name].value or 0.0)
    sign, backed = -1 if curve.benchmark.higher_is_better else 1, {}
    for first, last in combinations(levels, 2):
        steps = curve.steps[first:last]
        change = sign * log_ratio(median(levels[first]), median(levels[last]))
        net = sum(curve.worsening(step.before, step.after) for step in steps)
        if change and net * math.copysign(1, change) >= max(math.log(NOTICEABLE), abs(change) / 2):
            along = [step for step in steps if step.slower == (change > 0)]
            lasting = [step for step in along if not step.fixed_in or stretches[column[step.fixed_in]] > last]
            backed[f"{first},{last}"] = {
                "slower": change > 0,
                "steps": [column[step.after] for step in lasting or along],
            }
    return backed


def _benchmark(curve: Curve, column: dict[str, int], prefix: str) -> dict[str, Any]:
    info = curve.benchmark
    points = [curve.points.get(release) for release in column]
    starts = [column[step.after] for step in curve.steps]
    stretches = [bisect_right(starts, place) for place in column.values()]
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
        "backed": _backed_changes(curve, column, stretches),
        "readings": [wording.point_words(point, info.unit) for point in points],
        "steps": [
            {
                "before": column[step.before],
                "after": column[step.after],
                "fixed": column.get(step.fixed_in or ""),
                "anchor": f"step-{step.after}",
                "cause": wording.cause_words(step.diagnosis),
                "cures": [
                    {
                        "words": wording.workaround_words(way, info.unit),
                        "command": wording.step_command(curve, step.before, step.after, prefix, way),
                    }
                    for way in (step.diagnosis.workarounds if step.diagnosis else ())
                ],
            }
            for step in curve.steps
        ],
        "checks": {
            f"{column[before]},{column[after]}": result.verdict
            for (before, after), result in curve.checks.items()
            if before in curve.measured and after in curve.measured
        },
    }


def upgrade_data(series: Series) -> dict[str, Any]:
    column = {release: index for index, release in enumerate(series.releases)}
    return {
        "releases": list(column),
        "labels": [wording.release_label(target) for target in series.releases.values()],
        "prefix": series.axis.prefix,
        "arguments": shlex.join(series.arguments),
        "benchmarks": [_benchmark(curve, column, series.axis.prefix) for curve in series.curves.values()],
    }
