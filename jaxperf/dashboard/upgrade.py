"""The data from which static/upgrade.js compares any two releases. Lists go by release."""

import math
import shlex
from typing import Any

from jaxperf.dashboard import wording
from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.history.curve import NOTICEABLE, Curve
from jaxperf.history.series import Series


def _benchmark(curve: Curve, column: dict[str, int], prefix: str) -> dict[str, Any]:
    info = curve.benchmark
    points = [curve.points.get(release) for release in column]
    return {
        "name": info.name,
        "label": wording.short_name(info.name),
        "description": info.description,
        "page": benchmark_page(info.name),
        "words": [wording.direction(rose, info.unit) for rose in (False, True)],
        "higher_is_better": info.higher_is_better,
        "values": [point.value if point else None for point in points],
        "readings": [wording.point_words(point, info.unit) for point in points],
        "steps": [
            {
                "before": column[step.before],
                "after": column[step.after],
                "ratio": step.ratio,
                "slower": step.slower,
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
            f"{column[before]},{column[after]}": {
                "verdict": result.verdict,
                "ratio": curve.as_ratio(size)
                if math.isfinite(size := curve.worsening(before, after))
                else None,
            }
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
        "threshold": NOTICEABLE,
        "benchmarks": [_benchmark(curve, column, series.axis.prefix) for curve in series.curves.values()],
    }
