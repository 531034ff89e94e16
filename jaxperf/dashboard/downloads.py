"""A series as JSON and CSV. The keys and columns are promises; docs/publishing.md lists them."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.history.curve import Curve, Step
from jaxperf.history.series import Series
from jaxperf.records.model import JAX_RELEASES

SCHEMA = 1


def _number(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return value if value == int(value) else float(f"{value:.6g}")


def _interval(interval: tuple[float, float] | None) -> list[float | None] | None:
    return [_number(end) for end in interval] if interval else None


def _step(step: Step) -> dict[str, Any]:
    found = step.diagnosis
    return {
        "before": step.before,
        "after": step.after,
        "verdict": "slower" if step.slower else "faster",
        "ratio": _number(step.ratio),
        "interval": _interval(step.interval),
        "fixed_in": step.fixed_in,
        "confirmed": step.confirmed,
        "status": step.status,
        "now": _number(step.now),
        "phase": found and found.phase,
        "cause": found and found.cause,
        "commit": found and found.commit,
        "detail": found and found.detail,
        "workarounds": list(map(asdict, found.workarounds)) if found else [],
    }


def _benchmark(curve: Curve) -> dict[str, Any]:
    return {
        "name": curve.benchmark.name,
        "page": benchmark_page(curve.benchmark.name),
        "unit": curve.benchmark.unit,
        "higher_is_better": curve.benchmark.higher_is_better,
        "description": curve.benchmark.description,
        "study": curve.benchmark.study,
        "points": [
            {
                "release": point.release,
                "status": point.status,
                "value": _number(point.value),
                "interval": _interval(point.interval),
                "joined": point.joined,
                "note": point.reason,
                "unpooled": _number(point.unpooled or point.value),
            }
            for point in curve.points.values()
        ],
        "steps": list(map(_step, curve.steps)),
        "checks": [
            {
                "before": check.before,
                "after": check.after,
                "verdict": check.result.verdict,
                "ratio": _number(check.result.ratio),
                "interval": _interval(check.result.interval),
                "pairs": check.result.pairs,
                "measured": check.created,
                "cpu": check.cpu,
            }
            for check in curve.comparisons
        ],
        "creep": curve.creep
        and {
            "before": curve.creep.before,
            "after": curve.creep.after,
            "ratio": _number(curve.creep.ratio),
            "interval": _interval(curve.creep.interval),
        },
    }


def history_document(series: Series) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "machine": asdict(series.machine),
        "device": series.device,
        "size": series.size,
        "name": series.name,
        "package": series.axis.package,
        "axis": series.axis.kind,
        "reference": series.reference or None,
        "releases": [
            {
                "jax": release if series.axis == JAX_RELEASES else target.jax,
                "release": release,
                "commit": target.commit,
                "jaxlib": target.jaxlib,
                "python": target.python or None,
                "numpy": target.packages.get("numpy"),
                "date": target.date,
                "bridged": target.bridged,
            }
            for release, target in series.releases.items()
        ],
        "benchmarks": [_benchmark(curve) for curve in series.curves.values()],
        "other_hardware": [asdict(machine) for machine in series.other_hardware],
    }


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe goes first."""
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@")) or value[:1] in ("\t", "\r", "\n")
    ):
        return f"'{value}"
    return value


def _csv(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> str:
    stream = io.StringIO()
    # All text is quoted, for spreadsheets that split unquoted text at semicolons.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    for row in rows:
        row["low"], row["high"] = row["interval"] or (None, None)
        writer.writerow(_cell(row[column]) for column in columns)
    return stream.getvalue()


def tables(document: dict[str, Any]) -> dict[str, str]:
    """The CSV files for a history document, by name."""
    bridged = {release["release"] for release in document["releases"] if release["bridged"]}
    points, steps = [], []
    for benchmark in document["benchmarks"]:
        shared = {"benchmark": benchmark["name"], "unit": benchmark["unit"]}
        points += [shared | point | {"bridged": point["release"] in bridged} for point in benchmark["points"]]
        steps += [
            shared | step | {"bridged": bool(bridged & {step["before"], step["after"]})}
            for step in benchmark["steps"]
        ]
    return {
        "points.csv": _csv(
            ("benchmark", "release", "bridged", "status", "value", "low", "high", "unit", "joined", "note"),
            points,
        ),
        "steps.csv": _csv(
            (
                "benchmark",
                "before",
                "after",
                "bridged",
                "verdict",
                "ratio",
                "low",
                "high",
                "fixed_in",
                "confirmed",
            ),
            steps,
        ),
        "regressions.csv": _csv(
            (
                "benchmark",
                "before",
                "after",
                "ratio",
                "status",
                "now",
                "fixed_in",
                "phase",
                "cause",
                "commit",
            ),
            [step for step in steps if step["status"]],
        ),
    }
