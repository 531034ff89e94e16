"""Curves along an axis, derived from sweep and confirmation records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from jaxperf.history import grouping
from jaxperf.history.curve import Curve
from jaxperf.history.fitting import fitted_curve
from jaxperf.history.grouping import SeriesKey
from jaxperf.history.status import creep_of, with_statuses
from jaxperf.privacy import is_same_key
from jaxperf.records import diagnoses, store
from jaxperf.records.diagnoses import Diagnosis
from jaxperf.records.model import AxisInfo, BenchmarkInfo, Machine, Record, TargetInfo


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


def same_code(old: BenchmarkInfo, measured: str, new: BenchmarkInfo) -> bool:
    """Whether a benchmark that was measured at that time ran the code that `new` describes."""
    if old.version != new.version:
        return False
    # Format 1 kept no hash of imported files, and format 2 none of data, so their age must tell.
    hashes = ((old.inputs, new.inputs), (old.data, new.data))
    is_older = (new.edited or "") < measured
    return all((not now or is_older) if then is None else then == now for then, now in hashes)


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
    own = {
        (d.before, d.after): d
        for d in found
        if d.benchmark == benchmark.name and is_same_key(d.version, benchmark.version)
    }
    curve.steps = [
        replace(step, diagnosis=own.get((step.before, step.after))) for step in with_statuses(curve)
    ]
    curve.creep = creep_of(curve)
    return curve


def _series(key: SeriesKey, name: str, records: Sequence[Record], found: Sequence[Diagnosis]) -> Series:
    sweeps = [record for record in records if record.kind == "sweep"]
    # Only a benchmark's latest version is drawn: old and new numbers never share a curve.
    latest = _latest_versions(sweeps)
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


def build_history(records: Iterable[Record], found: Sequence[Diagnosis] = ()) -> list[Series]:
    """Derive every series and its curves from records, which must come oldest first."""
    grouped = grouping.group(records)
    names = grouping.names(grouped)
    history = (
        _series(key, names[key], own, [d for d in found if key.continues(d.series)])
        for key, own in grouped.items()
    )
    return sorted(history, key=lambda series: (series.name, series.device, series.size))


def load_history(results: Path) -> list[Series]:
    return build_history(store.load_all(results, "sweep", "confirmation"), diagnoses.load_all(results))
