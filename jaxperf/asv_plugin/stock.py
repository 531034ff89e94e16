"""Joins what stock `asv run` measured to the history from our records."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxperf.asv_plugin import result_files
from jaxperf.asv_plugin.environment import environment_name
from jaxperf.asv_plugin.result_files import OnDamage, Row, clean_name
from jaxperf.history.curve import Curve, Point
from jaxperf.history.series import Series, build_history, group, in_order
from jaxperf.progress import log
from jaxperf.records import diagnoses, store
from jaxperf.records.model import JAX_RELEASES, BenchmarkInfo, Machine, SeriesKey, TargetInfo
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.release import release_id

Key = tuple[str, str, str]
_ENVIRONMENTS = {
    environment_name(device, size): (device, size)
    for device in ("cpu", "gpu")
    for size in ("default", "full")
}


class StockPoint(Point):
    """A point that stock asv measured."""


@dataclass(frozen=True)
class _Run:
    """One benchmark function on one release."""

    function: str
    target: TargetInfo
    machine: dict[str, Any]
    row: Row


def of_jax_releases(history: Iterable[Series]) -> list[Series]:
    """asv's history is JAX's releases, so its files can hold no other axis."""
    return [series for series in history if series.axis == JAX_RELEASES]


def _pass_over(path: Path, cause: str) -> None:
    log.warning(f"Leaving out {path}, which is damaged ({cause}). Delete it, or measure it again.")


def _number(row: Row, column: str, index: int) -> float | None:
    values = row.get(column)
    value = values[index] if isinstance(values, list) and index < len(values) else None
    return value if isinstance(value, int | float) and not math.isinf(value) else None


def _point(release: str, row: Row, index: int) -> StockPoint:
    value, low, high = (_number(row, column, index) for column in ("result", "stats_q_25", "stats_q_75"))
    if value is None:
        return StockPoint(release, status="failed", reason="Failed under `asv run`, which keeps no reason.")
    if math.isnan(value):
        return StockPoint(release, status="skipped", reason="Skipped, or not selected, under `asv run`.")
    spread = (low, high) if low is not None and high is not None and low <= high else None
    return StockPoint(release, value, spread, reason="Unconfirmed: measured by `asv run`.", joined=False)


def _targets(history: list[Series]) -> dict[str, TargetInfo]:
    """By asv commit. asv keeps no word on what it ran with, so the records or the catalogue stand in."""
    listed = {
        r.id: TargetInfo(
            r.version, r.version, r.stand_in or r.jaxlib, "", bool(r.stand_in), release=r.version, date=r.date
        )
        for r in catalogue().releases
    }
    return {
        release_id(name): target for s in of_jax_releases(history) for name, target in s.releases.items()
    } | listed


def _runs(results: Path, targets: dict[str, TargetInfo], on_damage: OnDamage) -> Iterator[tuple[Key, _Run]]:
    left_out = []
    for path, file in result_files.load_result_files(results, on_damage):
        measured = {name: row for name, row in file.rows.items() if result_files.is_stock(row)}
        target = targets.get(file.header["commit_hash"])
        environment = _ENVIRONMENTS.get(file.header["env_name"])
        if target and environment:
            machine = file.header["params"]
            for function, row in measured.items():
                yield (clean_name(machine["machine"]), *environment), _Run(function, target, machine, row)
        elif measured:
            left_out.append(path)
    if left_out:
        log.warning(
            f"The dashboard leaves out {len(left_out)} of asv's result files, such as {left_out[0]}: "
            "they are not of a known release in a plain jaxperf environment. `asv show` reads them."
        )


def _empty_series(fields: dict[str, Any], device: str, size: str) -> Series:
    text = {key: str(fields.get(key) or "") for key in ("machine", "os", "arch", "cpu", "num_cpu", "ram")}
    cores, ram = (int(text[key]) if text[key].isdecimal() else 0 for key in ("num_cpu", "ram"))
    machine = Machine(text["machine"], text["os"], text["arch"], text["cpu"], cores, ram)
    arguments = ("--device", device) * (device != "cpu") + ("--size", size) * (size != "default")
    return Series(SeriesKey(machine.name, device, size), machine.name, machine, "", {}, {}, arguments)


def _add(series: Series, run: _Run, entry: dict[str, Any], supersedes: bool) -> None:
    release, version = run.target.label, run.row.get("version") or ""
    for index, params in enumerate(itertools.product(*(run.row["params"] or []))):
        info = BenchmarkInfo(
            run.function,
            entry["unit"],
            version,
            entry["type"],
            tuple(entry["param_names"]),
            params,
            source=(entry.get("code") or "") if entry["version"] == version else "",
        )
        curve = series.curves.get(info.name)
        if not curve or (curve.benchmark.version != version and supersedes):
            curve = series.curves[info.name] = Curve(info, {})
        point = _point(release, run.row, index)
        known = curve.points.get(release)
        if curve.benchmark.version == version and (
            not known or (known.value is None and point.value is not None)
        ):
            curve.points[release] = point
            series.releases.setdefault(release, run.target)


def _numbers_by_size(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _sort(series: Series) -> None:
    series.releases = in_order(series.releases)
    series.curves = {name: series.curves[name] for name in sorted(series.curves, key=_numbers_by_size)}
    for curve in series.curves.values():
        curve.points = {
            release: curve.points[release] for release in series.releases if release in curve.points
        }


def read_history(results: Path, on_damage: OnDamage = _pass_over) -> list[Series]:
    """Stock points fill the records' gaps. Of an edited benchmark, the version last measured is drawn."""
    records = store.load_all(results, "sweep", "confirmation")
    history = build_history(records, diagnoses.load_all(results))
    by_key = {(clean_name(s.name), s.device, s.size): s for s in history}
    measured_at: dict[tuple[Key, str], int] = defaultdict(int)
    grouped = group(records)
    for key, series in by_key.items():
        for record in (record for record in grouped[series.key] if record.kind == "sweep"):
            created = result_files.timestamp(record.created)
            measured_at.update({(key, benchmark.function): created for benchmark in record.benchmarks})

    listing = result_files.load_listing(results, on_damage)
    for key, run in sorted(
        _runs(results, _targets(history), on_damage), key=lambda r: r[1].row["started_at"]
    ):
        if run.function in listing:  # As in asv, a benchmark that has left the suite is not shown.
            if key not in by_key:
                by_key[key] = _empty_series(run.machine, *key[1:])
            _add(
                by_key[key],
                run,
                listing[run.function],
                run.row["started_at"] > measured_at[key, run.function],
            )
    for series in by_key.values():
        _sort(series)
    return [series for _, series in sorted(by_key.items()) if series.curves]
