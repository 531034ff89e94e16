"""Invented results, and ways to run the commands that read them. None of this is a measurement."""

import os
import random
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from asv import util
from asv.results import Results
from asv.runner import BenchmarkResult

from jaxperf.records import store
from jaxperf.records.model import BenchmarkInfo, Machine, Reading, Record, Result, TargetInfo
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.release import release_id

HOSTILE = "</script><img src=x onerror=window.injected=1>\"'&$(touch x);,"
MACHINE = Machine("synthetic", "Linux", "x86_64", "Imaginary CPU", 2, 8 * 10**9)
ODD_MACHINE = Machine(f"../{HOSTILE}", HOSTILE, "arm64", HOSTILE, 4, 10**9)
RELEASES = ("0.4.8", "0.4.9", "0.4.16", "0.4.31", "0.4.33", "0.5.3", "0.10.2")
_BLOCK = 8


@dataclass(frozen=True)
class Invented:
    info: BenchmarkInfo
    values: Sequence[float | Reading]
    """By release. A Reading stands for a failure or a skip."""
    confirmed: bool = True


def benchmark(
    function: str, *params: str, unit: str = "seconds", version: str = "v1", **more: str
) -> BenchmarkInfo:
    return BenchmarkInfo(
        function,
        unit,
        version,
        "time" if unit == "seconds" else "track",
        ("variant",) * len(params),
        params,
        **{"description": f"An invented workload for {function}.", "source": "def run(x):\n    return x < 1"}
        | more,
    )


def target(version: str, device: str = "cpu") -> TargetInfo:
    known = {release.version: release for release in catalogue().releases}.get(version)
    python = known.pythons[0] if known else "3.14"
    pins = known.pins[python] if known else {"jaxlib": version}
    bridged = bool(known and known.stand_in)
    date = known.date if known else "2030-01-01"
    return TargetInfo(version, version, pins["jaxlib"], python, bridged, device, version, date, packages=pins)


def _reading(value: float | Reading, unit: str, noise: Callable[[], float]) -> Reading:
    if isinstance(value, Reading):
        return value
    level = value * noise()
    return Reading(
        tuple(float(f"{level * noise():.4g}") for _ in range(5)) if unit == "seconds" else (value,)
    )


def _confirmation(invented: Invented, before: float, after: float) -> Result | None:
    if not invented.confirmed or max(before, after) <= 1.2 * min(before, after):
        return None
    ratio = after / before if before and after else None
    interval = (ratio * 0.96, ratio * 1.04) if ratio else None
    info = invented.info
    return Result(
        info.name, "slower" if after > before else "faster", info.unit, ratio, interval, before, after, 6
    )


def write_history(
    results: Path,
    suite: Sequence[Invented],
    releases: Sequence[str] = RELEASES,
    *,
    machine: Machine = MACHINE,
    device: str = "cpu",
    size: str = "default",
    arguments: tuple[str, ...] = (),
    noise: float = 0.0,
    started: datetime = datetime(2026, 1, 1, tzinfo=UTC),
) -> None:
    """Sweeps with the last release as their reference, and a confirmation for every step over 1.2x."""
    chance = random.Random(0)
    targets = [target(release, device) for release in releases]

    def save(
        kind: str, columns: Sequence[int], chosen: Sequence[Invented], found: Sequence[Result] = ()
    ) -> None:
        rounds = {
            one.info.name: [
                [
                    _reading(one.values[i], one.info.unit, lambda: chance.lognormvariate(0, noise))
                    for i in columns
                ]
                for _ in range(3)
            ]
            for one in chosen
        }
        created = (started + timedelta(minutes=columns[-1], days=kind != "sweep")).isoformat(
            timespec="milliseconds"
        )
        sides, infos = tuple(targets[i] for i in columns), tuple(one.info for one in chosen)
        store.save(
            Record(kind, created, machine, sides, infos, rounds, tuple(found), size, 1.1, arguments), results
        )

    last = len(releases) - 1
    for first in range(0, last or 1, _BLOCK):
        save("sweep", [last, *range(first, min(first + _BLOCK, last))], suite)
    steps: dict[tuple[int, int], list[tuple[Invented, Result]]] = {}
    for one in suite:
        measured = [(i, value) for i, value in enumerate(one.values) if not isinstance(value, Reading)]
        for (i, before), (j, after) in pairwise(measured):
            if result := _confirmation(one, before, after):
                steps.setdefault((i, j), []).append((one, result))
    for pair, found in steps.items():
        save("confirmation", pair, [one for one, _ in found], [result for _, result in found])


def _ms(*values: float | Reading) -> list[float | Reading]:
    return [value if isinstance(value, Reading) else value / 1000 for value in values]


FAILED = Reading(status="failed", reason=f"=AttributeError: \x1b[31mno tree_map {HOSTILE}")
SKIPPED = Reading(status="skipped", reason="needs jax.shard_map")
SUITE = (
    Invented(benchmark("indexing.Rows.time_call"), _ms(1, 2, 1, 1, 1, 1, 1)),
    Invented(benchmark("indexing.Scatter.time_call"), _ms(1, 1, 1, 1, 80, 3, 3)),
    Invented(benchmark("dispatch.Add.time_call"), _ms(1, 1, 1, 1, 1, 1, 5)),
    Invented(benchmark("dispatch.Noisy.time_call"), _ms(1, 1, 1, 1, 1, 1, 1.4), confirmed=False),
    Invented(benchmark("dispatch.Patchy.time_call"), _ms(SKIPPED, 4, FAILED, 2, 2, 2, 2)),
    Invented(benchmark("dispatch.Broken.time_call"), [FAILED] * 7),
    Invented(benchmark("counts.Retraces.track_count", unit="count"), [0, 0, 3, 3, 0, 0, 0]),
    Invented(benchmark("studies.Loop.time_call", "'scan'", study="Loops"), _ms(2, 2, 2, 2, 2, 2, 2)),
    Invented(benchmark("studies.Loop.time_call", "'unrolled'", study="Loops"), _ms(1, 1, 1, 1, 6, 6, 6)),
    Invented(
        benchmark(
            f"=odd.{HOSTILE}", repr(HOSTILE), unit=HOSTILE, study=HOSTILE, description=HOSTILE, source=HOSTILE
        ),
        [1, 1, 1, 2, 2, 2, 2],
    ),
)


def write_small_history(results: Path) -> None:
    """Every kind of point and step, on two machines, one of them with two devices."""
    write_history(results, SUITE, arguments=("--with", "flax>=0.7"))
    faster = [Invented(benchmark("indexing.Rows.time_call"), _ms(0.1, 0.1))]
    write_history(results, faster, RELEASES[-2:], device="gpu")
    write_history(results, faster, RELEASES[-2:], machine=ODD_MACHINE)


def write_large_history(results: Path, benchmarks: int) -> None:
    """Every release, with about four steps a benchmark."""
    chance = random.Random(1)
    releases = [release.version for release in catalogue().releases]
    suite = []
    for number in range(benchmarks):
        level = usual = 10 ** chance.uniform(-6, -1)
        values: list[float | Reading] = []
        for _ in releases:
            if chance.random() < 0.08:
                level = usual if level > 1.3 * usual else level * chance.lognormvariate(0.2, 0.7)
            values.append(FAILED if chance.random() < 0.003 else level)
        if number % 10 < 3:
            function = f"area{number // 10}.Study.time_call"
            info = benchmark(function, repr(f"way {number % 10}"), study=f"Study {number // 20}")
        else:
            info = benchmark(f"area{number // 10}.Workload{number}.time_call")
        suite.append(Invented(info, values))
    write_history(results, suite, releases, noise=0.02)


def write_stock_result(
    results: Path,
    info: BenchmarkInfo,
    release: str,
    value: float | None,
    *,
    machine: str = MACHINE.name,
    day: datetime = datetime(2026, 6, 1, tzinfo=UTC),
) -> Path:
    """Save one value through asv's own classes, in the steps that `asv run` takes."""
    fields = {"machine": machine, "os": "Linux 6.1", "arch": "x86_64", "cpu": "As asv sees it", "ram": "8GB"}
    entry = {
        "name": info.function,
        "code": info.source,
        "type": info.type,
        "unit": info.unit,
        "version": info.version,
        "param_names": list(info.param_names),
        "params": [[param] for param in info.params],
    }
    listing = results / "benchmarks.json"
    known = util.load_json(listing, api_version=2) if listing.exists() else {}
    util.write_json(listing, known | {info.function: entry}, api_version=2)
    util.write_json(results / machine / "machine.json", fields, api_version=1)
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    stored = Results(fields | {"python": python}, {}, release_id(release), 0, python, "jaxperf", {})
    stored.load_data(str(results))
    samples = None if value is None else [value * 0.99, value, value * 1.01]
    stored.add_result(entry, BenchmarkResult([value], [samples], [1], 0, "", None), started_at=day)
    stored.save(str(results))
    return results / machine / f"{release_id(release)[:8]}-jaxperf.json"


def start(folder: Path, program: str, *arguments: object) -> subprocess.Popen[str]:
    """Start jaxperf or asv in `folder`, offline, with a home and a cache beside that folder."""
    home = folder.with_name(f"{folder.name}-home")
    home.mkdir(exist_ok=True)
    private = {"HOME": str(home), "JAXPERF_CACHE": str(home / "cache"), "UV_OFFLINE": "1"}
    command = [sys.executable, "-m", program, *map(str, arguments)]
    return subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | private,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def run(folder: Path, program: str, *arguments: object, code: int = 0) -> str:
    """All that the command printed, once it has ended with `code`."""
    process = start(folder, program, *arguments)
    output = process.communicate()[0]
    assert process.returncode == code, output
    return output


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def required_program(name: str) -> str:
    """Its path. Without it a test is skipped, except in CI, which must have it."""
    if path := shutil.which(name):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
