"""Turns curves into asv's tables: one row a benchmark function, over the product of its parameters."""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxperf.asv_plugin.environment import curve_variables, environment_name
from jaxperf.asv_plugin.result_files import ResultFile, Row, clean_name, clean_text, timestamp
from jaxperf.history.curve import Point
from jaxperf.records.model import BenchmarkInfo, Machine


def machine_fields(machine: Machine) -> dict[str, str]:
    described = {"os": machine.os, "arch": machine.arch, "cpu": machine.cpu}
    return {
        "machine": clean_name(machine.name),
        **{key: clean_text(text)[:100] for key, text in described.items()},
        "num_cpu": str(machine.cores),
        "ram": str(machine.ram),
    }


def listing_of(benchmarks: Iterable[BenchmarkInfo]) -> dict[str, Any]:
    """The entries of benchmarks.json. The first case of a function describes it."""
    listing: dict[str, Any] = {}
    for info in benchmarks:
        name = clean_name(info.function)
        entry = listing.setdefault(
            name,
            {
                "name": name,
                "code": info.source,
                "type": info.type,
                "unit": info.unit,
                "version": info.version,
                "param_names": [*info.param_names, *["param"] * len(info.params)][: len(info.params)],
                "params": [[] for _ in info.params],
            },
        )
        if len(entry["params"]) == len(info.params):
            for values, value in zip(entry["params"], info.params, strict=True):
                if value not in values:
                    values.append(value)
    return listing


def is_exported(entry: Mapping[str, Any]) -> bool:
    """Whether an entry of benchmarks.json is ours. asv's own have settings too, such as a timeout."""
    return entry.keys() == {"name", "code", "type", "unit", "version", "param_names", "params"}


def _row(entry: dict[str, Any], cases: Sequence[tuple[BenchmarkInfo, Point]]) -> Row:
    by_params = {info.params: point for info, point in cases}
    points = [by_params.get(params) for params in itertools.product(*entry["params"])]
    lows, highs = ([p.interval[end] if p and p.interval else None for p in points] for end in (0, 1))
    return {
        # To asv, None is a failure, and NaN is skipped or not run.
        "result": [p.value if p and p.status != "skipped" else math.nan for p in points],
        "params": entry["params"],
        # asv hides a row of any version but the one listed, and each size has a version of its own.
        "version": entry["version"] if all(info.version == entry["version"] for info, _ in cases) else None,
        "stats_ci_99_a": lows,
        "stats_ci_99_b": highs,
        "stats_q_25": lows,
        "stats_q_75": highs,
    }


def rows_of(cases: Iterable[tuple[BenchmarkInfo, Point]], listing: Mapping[str, Any]) -> dict[str, Row]:
    by_function = defaultdict(list)
    for info, point in cases:
        by_function[clean_name(info.function)].append((info, point))
    return {name: _row(listing[name], grouped) for name, grouped in by_function.items()}


def result_file(
    machine: dict[str, Any], device: str, size: str, commit: str, date: str, rows: dict[str, Row]
) -> tuple[str, ResultFile]:
    """The file, and its path within the results folder."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    environment = clean_name(environment_name(device, size))
    header = {
        "commit_hash": commit,
        "date": timestamp(date),
        "env_name": environment,
        "env_vars": {name: clean_name(value) for name, value in curve_variables(device, size).items()},
        "params": machine | {"python": python},
        "python": python,
        "requirements": {},
    }
    return f"{machine['machine']}/{commit[:8]}-{environment}.json", ResultFile(header, rows)
