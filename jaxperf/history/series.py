"""Curves along an axis, derived from sweep and confirmation records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from jaxperf.history.curve import Curve
from jaxperf.history.fitting import fitted_curve
from jaxperf.history.status import creep_of, with_statuses
from jaxperf.privacy import HIDDEN
from jaxperf.records import diagnoses, store
from jaxperf.records.diagnoses import Diagnosis
from jaxperf.records.legacy import diagnoses_of, same_code, up_to_date
from jaxperf.records.model import (
    JAX_RELEASES,
    AxisInfo,
    BenchmarkInfo,
    Machine,
    Record,
    SeriesKey,
    TargetInfo,
)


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


def _names(grouped: Mapping[SeriesKey, Sequence[Record]]) -> dict[SeriesKey, str]:
    """The first series of JAX's releases on a machine has the machine's name, and later ones say how they differ.

    A name depends only on older series, so it stays as the history grows.
    """
    found: dict[SeriesKey, str] = {}
    for key, records in grouped.items():
        target, axis = records[0].targets[0], key.axis
        name = key.machine
        for variable, value in (item for record in records for item in record.targets[0].variables.items()):
            name = name.replace(f" {variable}={HIDDEN}", f" {variable}={value}")  # Made public by the user.
        name += f" {axis.package} {axis.kind}s" if axis != JAX_RELEASES else ""
        name += f" on jax {target.jax}" if axis.package != "jax" else ""
        taken = {other for like, other in found.items() if (like.device, like.size) == (key.device, key.size)}
        choices = [
            name,
            f"{name} with {' '.join(target.extras)}" if target.extras else name,
            f"{name} {key.setup[:6]}",
        ]
        found[key] = next(choice for choice in choices if choice not in taken)
    return found


def _other_hardware(first: Machine, records: Sequence[Record]) -> tuple[Machine, ...]:
    # Not by memory, which differs by a few pages between runners of one kind.
    kinds = {replace(record.machine, ram=0): record.machine for record in records}
    return tuple(machine for kind, machine in kinds.items() if kind != replace(first, ram=0))


def _latest_versions(sweeps: Sequence[Record]) -> dict[str, BenchmarkInfo]:
    latest: dict[str, BenchmarkInfo] = {}
    for benchmark in (benchmark for record in sweeps for benchmark in record.benchmarks):
        known = latest.get(benchmark.name)
        # A new checkout makes old code look freshly edited.
        is_same = known and all(
            getattr(known, key) == getattr(benchmark, key) for key in ("version", "inputs", "data")
        )
        latest[benchmark.name] = replace(benchmark, edited=known.edited) if known and is_same else benchmark
    return latest


def _curve(
    benchmark: BenchmarkInfo, records: Sequence[Record], order: Iterable[str], found: Sequence[Diagnosis]
) -> Curve:
    curve = fitted_curve(benchmark, records, order)
    own = {(one.before, one.after): one for one in found if one.benchmark == benchmark.name}
    curve.steps = [
        replace(step, diagnosis=own.get((step.before, step.after))) for step in with_statuses(curve)
    ]
    curve.creep = creep_of(curve)
    return curve


def _series(key: SeriesKey, name: str, records: Sequence[Record], found: Sequence[Diagnosis]) -> Series:
    sweeps = [record for record in records if record.kind == "sweep"]
    # Only a benchmark's latest version is drawn: old and new numbers never share a curve.
    latest = _latest_versions(sweeps)
    found = diagnoses_of(key, latest.values(), found)
    swept = {benchmark.name: record.created for record in sweeps for benchmark in record.benchmarks}
    holding: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        for benchmark in record.benchmarks:
            if not (current := latest.get(benchmark.name)) or not record.rounds.get(benchmark.name):
                continue
            # Either may be of format 1: a confirmation can be newer than every sweep.
            if same_code(benchmark, record.created, current) or same_code(
                current, swept[benchmark.name], benchmark
            ):
                holding[benchmark.name].append(record)
    releases = in_order({t.release: t for record in sweeps for t in record.targets if t.release})
    curves = {
        benchmark: _curve(latest[benchmark], holding[benchmark], releases, found)
        for benchmark in sorted(holding)
    }
    # Curves are drawn at the level that the first machine measured.
    last, machine = sweeps[-1], sweeps[0].machine
    others = _other_hardware(machine, records)
    return Series(key, name, machine, last.targets[0].release or "", releases, curves, last.arguments, others)


def group(records: Iterable[Record]) -> dict[SeriesKey, list[Record]]:
    """Sort records, given oldest first, into their series."""
    grouped: dict[SeriesKey, list[Record]] = defaultdict(list)
    for record in up_to_date([record for record in records if record.kind != "comparison"]):
        grouped[record.series].append(record)
    return {key: own for key, own in grouped.items() if any(record.kind == "sweep" for record in own)}


def build_history(records: Iterable[Record], found: Sequence[Diagnosis] = ()) -> list[Series]:
    """Derive every series and its curves from records, which must come oldest first."""
    grouped = group(records)
    history = (_series(key, name, grouped[key], found) for key, name in _names(grouped).items())
    return sorted(history, key=lambda series: (series.name, series.device, series.size))


def load_history(results: Path) -> list[Series]:
    return build_history(store.load_all(results, "sweep", "confirmation"), diagnoses.load_all(results))
