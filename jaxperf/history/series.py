"""Curves along an axis, derived from sweep and confirmation records."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from pathlib import Path

from packaging.version import Version

from jaxperf.history import hardware
from jaxperf.history.branches import Branch, branches
from jaxperf.history.curve import Curve
from jaxperf.history.evidence import Observations, evidence_in
from jaxperf.history.fitting import fitted_curve
from jaxperf.history.status import creep_of, with_statuses
from jaxperf.privacy import HIDDEN
from jaxperf.records import ancestry, diagnoses, store
from jaxperf.records.ancestry import Ancestry, CommitInfo
from jaxperf.records.diagnoses import Diagnosis
from jaxperf.records.legacy import diagnoses_of, same_code, shown_diagnosis, up_to_date
from jaxperf.records.model import (
    FORMAT,
    JAX_RELEASES,
    AxisInfo,
    BenchmarkInfo,
    Machine,
    Record,
    SeriesKey,
    TargetInfo,
)
from jaxperf.redact import public

_CREATED = attrgetter("created")


@dataclass
class Series:
    """All that one machine measured along one axis, on one device, at one size and with one set-up."""

    key: SeriesKey
    name: str
    machine: Machine
    """The kind of hardware that most of its curves rest on."""
    reference: str
    releases: dict[str, TargetInfo]
    """The points of the axis, in order. On an axis of commits, each is a commit."""
    curves: dict[str, Curve]
    arguments: tuple[str, ...] = ()
    other_hardware: tuple[Machine, ...] = ()
    """What else measured under the machine's name, as CI runners do."""
    commits: dict[str, CommitInfo] = field(default_factory=dict)
    """Its branch from its first point on, with the commits that were not measured."""
    commit_url: str = ""
    is_tracked: bool = True
    """False for commits that are off the tracked branch."""

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.commits)}

    def commits_between(self, before: str, after: str) -> int:
        return max(0, self._places.get(after, 0) - self._places.get(before, len(self._places)) - 1)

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


def _versions(evidence: Sequence[Observations]) -> Iterator[tuple[BenchmarkInfo, list[Observations]]]:
    """Yield what one benchmark has been, last measured first. Old and new numbers never share a curve."""
    while sweeps := [one for one in evidence if one.record.kind == "sweep"]:
        last, own, rest = sweeps[-1], list[Observations](), list[Observations]()
        keys = attrgetter("version", "inputs", "data", "without_libraries")
        # A new checkout makes old code look freshly edited.
        first = list(takewhile(lambda one: keys(one.info) == keys(last.info), reversed(sweeps)))[-1]  # noqa: B023
        info = replace(last.info, edited=first.info.edited)
        for one in evidence:
            # Either may be of format 1: a confirmation can be newer than every sweep.
            is_same = same_code(one.info, one.record.created, info) or same_code(
                info, last.record.created, one.info
            )
            (own if is_same else rest).append(one)
        yield info, own
        evidence = rest


def _curve_on(
    kind: Machine,
    info: BenchmarkInfo,
    evidence: Sequence[Observations],
    order: Sequence[str],
    explained: Sequence[Diagnosis],
) -> Curve:
    curve = fitted_curve(info, evidence, dict.fromkeys(order))
    # A diagnosis from other hardware is better than none, and pages say where it was made.
    own_last = sorted(explained, key=lambda one: kind.is_like(one.machine))
    by_step = {(one.before, one.after): shown_diagnosis(one, curve.arguments) for one in own_last}
    curve.steps = [replace(s, diagnosis=by_step.get((s.before, s.after))) for s in with_statuses(curve)]
    curve.creep, curve.machine = creep_of(curve), kind
    return curve


class History:
    """Every series in some records. It keeps its curves, and fits again only those that new records change."""

    def __init__(self, records: Iterable[Record] = (), results: Path | None = None) -> None:
        self._results, self._read = results, set[str]()
        self._evidence: dict[SeriesKey, dict[str, list[Observations]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._records: dict[SeriesKey, list[Record]] = defaultdict(list)
        self._curves: dict[tuple[SeriesKey, str], tuple[object, Curve | None]] = {}
        self._diagnoses: dict[str, list[Diagnosis]] = {}
        self.ancestries: dict[str, Ancestry] = {}
        self._add(records)
        self.refresh()

    def _add(self, records: Iterable[Record]) -> None:
        older = []
        for record in (record for record in records if record.kind != "comparison"):
            if record.format < FORMAT or record.setup is None:
                older.append(record)
            else:
                self._keep(record)
        for record in up_to_date(sorted(older, key=_CREATED)):
            self._keep(record)

    def _keep(self, record: Record) -> None:
        if found := evidence_in(record):
            insort(self._records[key := record.series], found[0].record, key=_CREATED)
        for one in found:
            insort(self._evidence[key][one.info.name], one, key=attrgetter("record.created"))

    def refresh(self) -> None:
        """Read what the results folder has gained."""
        if results := self._results:
            paths = [path for kind in ("sweep", "confirmation") for path in store.paths(results, kind)]
            self._add(store.load_each(path for path in paths if path.name not in self._read))
            self._read.update(path.name for path in paths)
            self.ancestries = ancestry.joined(ancestry.load_all(results))
            self._diagnoses = defaultdict(list)
            for one in diagnoses.load_all(results):
                self._diagnoses[public(one.benchmark)].append(one)

    @property
    def keys(self) -> dict[SeriesKey, list[Record]]:
        """Each series' records, without their readings. The oldest series comes first."""
        swept = (item for item in self._records.items() if any(record.kind == "sweep" for record in item[1]))
        return dict(sorted(swept, key=lambda item: item[1][0].created))

    def points(self, key: SeriesKey) -> dict[str, TargetInfo]:
        sweeps = (record for record in self._records.get(key, ()) if record.kind == "sweep")
        # A point that stood in for the reference ran on another Python than its own.
        targets = (
            t for record in sweeps for t in (record.targets[1:] if record.reference else record.targets)
        )
        return in_order({target.release: target for target in targets if target.release})

    def _curve(self, key: SeriesKey, name: str, order: Sequence[str], kinds: list[Machine]) -> Curve | None:
        evidence, found = self._evidence[key][name], self._diagnoses.get(name, [])
        state = (len(evidence), len(found), order, kinds)
        if (known := self._curves.get((key, name))) and known[0] == state:
            return known[1]
        curves = []
        for info, own in _versions(evidence):
            explained = diagnoses_of(key, {one.info.version for one in own}, found)
            fitted = [
                _curve_on(kind, info, its, order, explained)
                for kind, its in hardware.by_kind(own, kinds).items()
            ]
            if any(curve.points for curve in fitted):
                curves.append(hardware.leading([c for c in fitted if c.points or c.comparisons], order))
        self._curves[key, name] = state, replace(curves[0], earlier=curves[1:]) if curves else None
        return self._curves[key, name][1]

    def series(self, key: SeriesKey, only: Container[str] | None = None, name: str = "") -> Series | None:
        """Return the series, or its curves through only some of its points."""
        if not (points := self.points(key)):
            return None
        releases = {point: target for point, target in points.items() if only is None or point in only}
        order, records = tuple(releases), self._records[key]
        sweeps = [record for record in records if record.kind == "sweep"]
        kinds = hardware.kinds_of(record.machine for record in (sweeps[0], *records))
        curves = {
            one: curve
            for one in sorted(self._evidence[key])
            if (curve := self._curve(key, one, order, kinds))
        }
        resting = Counter(curve.machine for curve in curves.values())
        machine, *others = sorted(kinds, key=lambda kind: -resting[kind])
        last = sweeps[-1]
        reference = last.reference or last.targets[0].release or ""
        return Series(key, name, machine, reference, releases, curves, last.arguments, tuple(others))

    def _along_branches(self, key: SeriesKey, name: str) -> Iterator[Series]:
        if not (known := self.ancestries.get(key.axis.package) if key.axis.kind == "commit" else None):
            yield from filter(None, [self.series(key, name=name)])
            return
        for branch in branches(self.points(key), known):
            if series := self.series(key, set(branch.commits), name):
                yield on_branch(series, branch, known)

    def all_series(self) -> list[Series]:
        history = (
            series for key, name in _names(self.keys).items() for series in self._along_branches(key, name)
        )
        return sorted(history, key=lambda series: (series.name, series.device, series.size))


def on_branch(series: Series, branch: Branch, known: Ancestry) -> Series:
    """Return the series with its commits. One that is off the tracked branch says so in its name."""
    return replace(
        series,
        name=series.name + f", side branch {branch.first}" * bool(branch.first),
        commits={name: known.commits[name] for name in branch.commits if name in known.commits},
        commit_url=known.commit_url,
        is_tracked=not branch.first,
    )


def load_history(results: Path) -> list[Series]:
    return History(results=results).all_series()
