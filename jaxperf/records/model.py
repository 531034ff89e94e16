"""What a record holds. `records/format.py` says which of these fields each stored format has."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import median
from typing import Literal

from jaxperf.files import digest
from jaxperf.probe.fingerprint import canonical
from jaxperf.probe.forms import COMPILED, syntax
from jaxperf.stats.intervals import log_ratio
from jaxperf.stats.watch import WatchSummary
from jaxperf.units import is_rate

FORMAT = 4


@dataclass(frozen=True)
class Machine:
    name: str
    os: str
    arch: str
    cpu: str
    cores: int
    ram: int
    model: str = ""
    """The CPU's family and model. Cloud hosts give one name to several generations."""
    gpu: str = ""
    """The model of its GPUs, where those were measured."""

    @property
    def processor(self) -> str:
        cpu = f"{self.cpu or self.arch} {self.model}".strip()
        return f"{self.gpu} with {cpu}" if self.gpu else cpu

    def is_like(self, other: "Machine") -> bool:
        """Memory differs by a few pages between runners of one kind, and earlier formats name no model."""
        is_one_model = len({self.model, other.model} - {""}) < 2
        return is_one_model and replace(other, name=self.name, ram=self.ram, model=self.model) == self


@dataclass(frozen=True)
class TargetInfo:
    """What was measured, as resolved."""

    label: str
    jax: str
    jaxlib: str
    python: str
    bridged: bool = False
    device: str = "cpu"
    release: str | None = None
    """In a history, its name on the axis. Elsewhere, set only for a release of JAX with nothing changed."""
    date: str | None = None
    commit: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    extras: tuple[str, ...] = ()
    rank: int | None = None
    """Its place on an axis whose names are not versions."""
    notes: tuple[str, ...] = ()
    """Where it is not quite what was asked for, such as a project's pin that was set aside."""
    requested: tuple[str, ...] = ()
    """The packages that its extras name."""


@lru_cache(maxsize=4096)
def _without_layout(version: str, source: str) -> str:
    if version == hashlib.sha256(source.encode(errors="replace")).hexdigest():
        with suppress(SyntaxError, ValueError, RecursionError):
            return digest(canonical(syntax.parse(source)))
    return version


@dataclass(frozen=True)
class BenchmarkInfo:
    """One benchmark with one combination of its parameters."""

    function: str
    """Its name in asv, such as `indexing.RowIteration.time_call`."""
    unit: str
    version: str
    type: str = "time"
    param_names: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    """As asv writes them: the repr of each value."""
    description: str = ""
    source: str = ""
    study: str | None = None
    better: Literal["higher", "lower"] | None = None
    """As the benchmark declares it."""
    floor: float | None = None
    """Values below this are too small to compare."""
    inputs: str | None = None
    """A hash of the user's code that it depends on and that `version` leaves out. None where that is not known."""
    edited: str | None = None
    """When that code, or its data, last changed."""
    data: str | None = None
    """A hash of the files and variables that it was seen to read. None where that is not known."""
    exact: bool = False
    """It is a count that does not depend on chance."""
    code_hash: str = ""
    """Its `code`, where that was made from a source that is not kept."""
    without_libraries: bool = False
    """It is a peak in main memory that leaves out the pages of libraries. Formats 1 to 3 counted those."""

    @property
    def higher_is_better(self) -> bool:
        return self.better == "higher" if self.better else is_rate(self.unit)

    @property
    def is_compiled(self) -> bool:
        """Whether it comes from compiling for a GPU, and not from running."""
        return self.type == COMPILED

    @property
    def code(self) -> str:
        """Its version, or where that is asv's hash of its text, a hash that leaves out comments and formatting."""
        return self.code_hash or _without_layout(self.version, self.source)

    @property
    def name(self) -> str:
        return f"{self.function}({', '.join(self.params)})" if self.params else self.function


@dataclass(frozen=True, slots=True)
class Reading:
    """What one process gave for one benchmark: samples, or the reason why there are none."""

    samples: tuple[float, ...] = ()
    status: Literal["measured", "failed", "skipped"] = "measured"
    reason: str = ""
    notes: tuple[str, ...] = ()
    once: bool = False
    """The benchmark gives one value a process, such as a first call."""
    finite: bool = True
    """False where its result held inf or nan."""
    whole: float | None = None
    """For a part of a script: the time of the whole script."""
    watch: WatchSummary | None = None
    overran: tuple[float, float] | None = None
    """The time limit that it ran past, and the seconds in which the other side did the same work."""
    reused: bool = False
    """Its process loaded compiled programs that are the same on both sides, and counted their earlier compile time."""
    projected: bool = False
    """Its value was worked out from some of the passes of a long loop."""
    fingerprint: str = ""
    """With --compile-for: a hash of the program behind its value. Equal hashes prove that nothing has changed."""
    capacity: float | None = None
    """With --compile-for: the most memory that JAX can take on the card."""

    @property
    def excess(self) -> float:
        """The log of its mean call over its typical one. Zero without a watch."""
        return log_ratio(median(self.samples), self.watch.mean) if self.watch else 0.0


@dataclass(frozen=True)
class Result:
    """The verdict on one benchmark. `ratio` is head over base, and None where there is none."""

    name: str
    verdict: Literal["slower", "faster", "same", "unsure", "failed", "skipped"]
    unit: str
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    base: float | None = None
    head: float | None = None
    pairs: int = 0
    notes: tuple[str, ...] = ()
    basis: Literal["typical", "mean", "single", "bound", "program", "projected"] = "typical"
    """What the ratio rests on: a typical call, the mean call, one value a process, or a time limit that was hit.

    With `program`, compilation was not timed, because both sides compile the very same programs. With `projected`,
    the value is worked out from some of the passes of a long loop.
    """
    higher_is_better: bool = False
    calls: int = 0
    """Over how many calls in a row the mean was watched."""
    lost: bool = False
    """It runs on base, and is skipped on head."""
    outputs_differ: bool | None = None
    """Whether the sides computed different results. None where nothing could be compared."""
    tolerated: float | None = None
    """For a row that may be slower: the ratio that --accept allows it."""
    accepted: bool | None = None
    """Whether it is shown to stay within that ratio, or to go beyond it."""
    new: bool = False
    """Between two revisions: only head can run it."""
    outweighed: bool = False
    """It is slower, and fails no command: the run as a whole is not slower, or it only counts kernels."""

    @property
    def changed(self) -> bool:
        return self.verdict in ("slower", "faster")

    @property
    def difference(self) -> float:
        """Head less base, in the benchmark's unit. Zero where nothing was measured."""
        return 0.0 if self.base is None or self.head is None else self.head - self.base

    @property
    def worsening(self) -> float:
        """The log of the ratio, positive where head is worse. Infinite for a value that leaves or reaches zero."""
        if self.ratio:
            return -math.log(self.ratio) if self.higher_is_better else math.log(self.ratio)
        return {"slower": math.inf, "faster": -math.inf}.get(self.verdict, 0.0)

    @property
    def worsening_range(self) -> tuple[float, float]:
        """The interval of `worsening`. Without one, it could be anything."""
        if not self.interval:
            return -math.inf, math.inf
        low, high = map(math.log, self.interval)
        return (-high, -low) if self.higher_is_better else (low, high)

    def may_beat(self, worsening: float) -> bool:
        """Whether its interval reaches down to this log ratio."""
        return bool(self.pairs) and self.worsening_range[0] <= worsening


@dataclass(frozen=True)
class AxisInfo:
    """What changes along a history."""

    package: str = "jax"
    kind: str = "release"
    """What one point is called."""
    prefix: str = ""
    """Goes before a point's name to make a target of it, as in `equinox==`."""


JAX_RELEASES = AxisInfo()


@dataclass(frozen=True)
class SeriesKey:
    machine: str
    device: str
    size: str
    axis: AxisInfo = JAX_RELEASES
    setup: str = ""


def setup_key(extras: Sequence[str], variables: Mapping[str, str], **others: object) -> str:
    """Return the key of what a series holds still. What format 1 could not record counts only where it is set."""
    return digest([list(extras), dict(variables), {name: value for name, value in others.items() if value}])


@dataclass(frozen=True)
class Record:
    """One immutable piece of measuring.

    A `sweep` holds a block of an axis's points, with the reference first. A `confirmation` compares
    two neighbours in history. A `comparison` is a one-off, and no part of history.
    """

    kind: Literal["sweep", "confirmation", "comparison"]
    created: str
    machine: Machine
    targets: tuple[TargetInfo, ...]
    benchmarks: tuple[BenchmarkInfo, ...]
    rounds: dict[str, list[list[Reading]]]
    """For each benchmark name: for each round of fresh processes: a reading for each target."""
    results: tuple[Result, ...] = ()
    size: str = "default"
    threshold: float = 1.1
    arguments: tuple[str, ...] = ()
    """The options, such as --suite and --with, that a command needs to measure the same thing."""
    format: int = FORMAT
    axis: AxisInfo = JAX_RELEASES
    setup: str | None = None
    """The key of all that is held still along the axis. Records with different keys never share a curve."""
    among: int = 0
    """How many benchmarks shared the rate of false alarms, in all parts of the run."""
    reference: str = ""
    """The history's reference, for a sweep whose first target only stands in for it."""

    @property
    def series(self) -> SeriesKey:
        return SeriesKey(self.machine.name, self.targets[0].device, self.size, self.axis, self.setup or "")
