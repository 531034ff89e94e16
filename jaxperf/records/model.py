"""What a record holds. These classes are the stored format: changing one needs a new FORMAT and a migration."""

from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1


@dataclass(frozen=True)
class Machine:
    name: str
    os: str
    arch: str
    cpu: str
    cores: int
    ram: int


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
    """Set only where jax and jaxlib are a release as published, with no variables changed."""
    date: str | None = None
    commit: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    extras: tuple[str, ...] = ()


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

    @property
    def name(self) -> str:
        return f"{self.function}({', '.join(self.params)})" if self.params else self.function


@dataclass(frozen=True)
class Reading:
    """What one process gave for one benchmark: samples, or the reason why there are none."""

    samples: tuple[float, ...] = ()
    status: Literal["measured", "failed", "skipped"] = "measured"
    reason: str = ""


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

    @property
    def changed(self) -> bool:
        return self.verdict in ("slower", "faster")


@dataclass(frozen=True)
class Record:
    """One immutable piece of measuring.

    A `sweep` holds a block of releases, with the reference release first. A `confirmation` compares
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
