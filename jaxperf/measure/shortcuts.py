"""What a pair may do to be quicker: load compiled programs, and start both sides at once."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import psutil

from jaxperf.measure.workers import Side
from jaxperf.probe.protocol import Reusable, is_about_compiled_calls
from jaxperf.probe.timing import stored_programs
from jaxperf.suites.case import Case

# Below this, a pair that compiles costs little more than one that loads, and might as well serve every row.
_COSTLY_SECONDS = 1.0
_MOST_SPOILED_PAIRS = 2


def _compile_times(side: Side) -> dict[str, float]:
    stored = stored_programs.read(side.programs) if side.programs else {}
    return {name: median(one.seconds) for name, one in stored.items() if one.seconds and not one.is_refuted}


def _alike(sides: Sequence[Side], times: Sequence[dict[str, float]]) -> dict[str, float]:
    """Return the programs that are the same on every side: in their lowered text, their compiler and its settings.

    All sides count the same time for one. It is the least that any took, as the sides may have shared the cores.
    """
    if len({side.settings for side in sides}) > 1:
        return {}
    return {name: min(side[name] for side in times) for name in set(times[0]).intersection(*times[1:])}


def _compiles_much(sides: Sequence[Side]) -> bool:
    """Whether the programs that differ between the sides take long to compile."""
    times = list(map(_compile_times, sides))
    alike = _alike(sides, times)
    return any(sum(side[name] for name in side.keys() - alike.keys()) > _COSTLY_SECONDS for side in times)


def _has_a_core_for_each(sides: Sequence[Side]) -> bool:
    """Two threads of one core slow each other down, and the system does not count that as waiting."""
    threads_of_a_core = (psutil.cpu_count() or 1) / (psutil.cpu_count(logical=False) or 1)
    is_known = hasattr(os, "sched_getaffinity") and os.path.exists("/proc/self/schedstat")
    return is_known and len(os.sched_getaffinity(0)) >= threads_of_a_core * len(sides)


def cores_to_trade(chosen: Sequence[int], sides: int) -> list[int]:
    """Return a core for each side, or none if there are too few. The system has `chosen` those that were free."""
    cores = list(dict.fromkeys([*chosen, *sorted(os.sched_getaffinity(0))])) if chosen else []
    return cores[:sides] if 1 < sides <= len(cores) else []


class Sharing(NamedTuple):
    may_run_at_once: bool
    may_pause: bool


@dataclass
class Shortcuts:
    """It lasts for a command, so that what one trial has learnt serves the next."""

    spoiled_pairs: int = 0
    crowded: set[str] = field(default_factory=set)
    """The groups whose sides got in each other's way."""
    apart: set[str] = field(default_factory=set)
    """The rows that have turned out to need a process apart from their program's whole run."""

    def riders(self, timed: Sequence[Case]) -> set[str]:
        """Return the names of those among these rows that can be timed within the run of another."""
        hosts = {case.group for case in timed if case.times_the_start and case.info.unit == "seconds"}
        return {case.name for case in timed if case.rides_with and case.rides_with in hosts} - self.apart

    def reusable(
        self, sides: Sequence[Side], cases: Sequence[Case], is_paired: bool, is_timed: bool
    ) -> Reusable | None:
        """Return what a process for these cases may load, or None if it must do without our cache."""
        # A tracked value, or asv's peak, may be about compilation itself. The harness has its own checks.
        is_plain = all(case.is_cold or case.growth_over or case.info.type == "time" for case in cases)
        questions = (case.address["question"] for case in cases if "question" in case.address)
        is_special = any(case.harnessed for case in cases) or not all(map(is_about_compiled_calls, questions))
        # A point of a history has no other side with which its compilation could cancel.
        is_cold_point = not is_paired and any(case.is_cold for case in cases)
        if not is_plain or is_special or is_cold_point or self.spoiled_pairs >= _MOST_SPOILED_PAIRS:
            return None
        times = list(map(_compile_times, sides))
        alike = _alike(sides, times) if is_paired else {}
        everything = {name: seconds for side in times for name, seconds in side.items()} | alike
        if not is_timed:
            return Reusable(in_set_up=everything, in_timing=everything)
        has_memory = any(case.is_cold and case.info.unit == "bytes" for case in cases)
        return Reusable(
            in_set_up=alike if has_memory else everything,
            in_timing=alike if any(case.counts_compilation for case in cases) else everything,
        )

    def stop_loading(self) -> None:
        self.spoiled_pairs = _MOST_SPOILED_PAIRS

    def to_measure_first(
        self, cases: Sequence[Case], sides: Sequence[Side], is_paired: bool, is_shown: bool
    ) -> set[str]:
        """Return the names of those among the open rows that get the next round."""
        riders = self.riders(cases)
        own = [case for case in cases if case.name not in riders]
        warm = [case for case in own if not case.is_cold]
        if warm and is_paired and _compiles_much(sides):  # Cold pairs come last.
            cases = own = warm
        # The step matters most, so the other processes of its program wait for its verdict.
        with_a_step = {case.group for case in own if case.in_step and is_shown}
        return {case.name for case in [case for case in cases if case.group in with_a_step] or cases}

    def sharing(self, sides: Sequence[Side], case: Case, is_paired: bool) -> Sharing | None:
        """Return how the sides share the machine for the one sample of a cold row, or None for plain turns."""
        is_a_cold_time = case.is_cold and case.info.unit == "seconds" and "question" not in case.address
        # A GPU would work on while its process stands still.
        if not (case.times_the_start or is_a_cold_time) or any(side.info.device != "cpu" for side in sides):
            return None
        if case.info.unit == "bytes":
            return Sharing(may_run_at_once=True, may_pause=False)
        may_share = case.times_the_start and is_paired and case.group not in self.crowded
        has_room = may_share and _has_a_core_for_each(sides)
        return Sharing(may_run_at_once=has_room, may_pause=True) if sys.platform == "linux" else None
