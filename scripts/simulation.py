"""A noisy machine with a simulated clock, behind the same seam as real workers.

The noise follows what shared machines do: slow spells of up to 1.8x that last seconds, bursts that hit
single samples, and a steady offset for each process.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxperf.diagnose.search import Probe, Prober
from jaxperf.measure.paired import PairedComparison, Policy
from jaxperf.measure.suite import Case
from jaxperf.measure.worker import Reply
from jaxperf.records.model import BenchmarkInfo, Result, TargetInfo

CASE = Case(BenchmarkInfo("simulated", "seconds", "1"))


@dataclass
class Machine:
    seed: int
    process_spread: float = 0.05
    """The standard deviation of one process's log offset; between two, it is 1.4 times this."""
    odd_processes: float = 0.1
    """The share of processes that run a further 10-20% slow."""
    now: float = 0.0
    turns: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.random = random.Random(self.seed)
        self._drift, self._drift_ends = 1.0, 0.0

    def process_offset(self) -> float:
        odd = self.random.uniform(1.1, 1.2) if self.random.random() < self.odd_processes else 1
        return odd * math.exp(self.random.gauss(0, self.process_spread))

    def run(self, seconds: float) -> float:
        if self.now >= self._drift_ends:
            self._drift = self.random.choice([1, self.random.uniform(1, 1.8)])
            self._drift_ends = self.now + self.random.expovariate(1 / 2)
        burst = self.random.uniform(1.5, 4) if self.random.random() < 0.08 else 1
        seconds *= self._drift * burst * math.exp(self.random.gauss(0, 0.03))
        self.now += seconds
        return seconds


@dataclass
class SimulatedSide:
    machine: Machine
    seconds: float | None
    """The true time of a call, or None where the benchmark fails."""
    label: str = "side"

    @property
    def info(self) -> TargetInfo:
        return TargetInfo(self.label, self.label, self.label, "3.11", release=self.label)

    def start(self) -> "SimulatedWorker":
        return SimulatedWorker(self, self.machine.process_offset())


@dataclass
class SimulatedWorker:
    side: SimulatedSide
    offset: float
    alive: bool = True
    request: str = ""

    def send(self, do: str, **arguments: Any) -> None:
        self.request = do

    def receive(self, timeout: float) -> Reply:
        machine = self.side.machine
        if self.side.seconds is None:
            return {"failed": "it cannot run here", "seconds": 0.0}
        if self.request != "sample":
            return {"seconds": machine.run(0.4 if self.request == "load" else 0.001)}
        machine.turns.append(self.side.label)
        seconds = machine.run(self.side.seconds * self.offset)
        return {"value": seconds, "seconds": seconds}

    def close(self) -> str:
        self.alive = False
        return ""


def compare(machine: Machine, base: float | None, head: float | None, policy: Policy | None = None) -> Result:
    sides = SimulatedSide(machine, base, "base"), SimulatedSide(machine, head, "head")
    return PairedComparison(*sides, [CASE], policy or Policy()).run().results()[0]


def prober(machine: Machine, history: Sequence[float | None]) -> Prober:
    """As in a real search, asking the same question twice gives the same answer."""
    answers: dict[tuple[int, int, int], Probe] = {}

    def probe(low: int, high: int, attempt: int) -> Probe:
        if (low, high, attempt) not in answers:
            unable = frozenset(point for point in (low, high) if history[point] is None)
            answers[low, high, attempt] = Probe(compare(machine, history[low], history[high]), unable)
        return answers[low, high, attempt]

    return probe
