"""Reads a watch: a long run of calls in one process, which shows the costs that a typical call does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean, median

from jaxperf.probe.protocol import Turn

# Allocators take their time to settle, so a smaller rise of resident memory says nothing.
LEAST_GROWTH_BYTES = 8_000_000
# Interrupts and page faults take up to this long.
_SHORTEST_STALL = 2e-4


@dataclass(frozen=True)
class WatchSummary:
    calls: int
    mean: float
    """The mean time of a call, less the stalls that the machine is known to have caused."""
    stalls: int = 0
    """How often the program stalled for about as long as `stall`."""
    stall: float = 0.0
    period: float = 0.0
    """The calls from one of those stalls to the next, or all the calls if there was only one."""
    retained: float = 0.0
    """The bytes by which each call raises resident memory, where that rises throughout."""

    @property
    def stalls_matter(self) -> bool:
        """Whether the stalls take a twentieth of its time or more."""
        return 20 * self.stalls * self.stall > self.calls * self.mean


def _calls_in(turn: Turn) -> int:
    return sum(calls for calls, _ in turn["batches"])


def _retained(turns: Sequence[Turn]) -> float:
    """The least slope over the last three quarters: a leak goes on, where a cache fills and stops."""
    if len(turns) < 4:
        return 0.0
    made = list(accumulate(map(_calls_in, turns)))
    marks = [
        next(i for i, calls in enumerate(made) if calls >= made[-1] * quarter / 4) for quarter in (1, 2, 3, 4)
    ]
    if len(set(marks)) < 4 or turns[-1]["resident"] - turns[marks[0]]["resident"] < LEAST_GROWTH_BYTES:
        return 0.0
    slopes = ((turns[b]["resident"] - turns[a]["resident"]) / (made[b] - made[a]) for a, b in pairwise(marks))
    return max(0.0, min(slopes))


def watch_of(turns: Sequence[Turn]) -> WatchSummary:
    """A stall is the machine's as far as the process stood waiting for a core and used no more CPU time than usual."""
    typical = median(turn["value"] for turn in turns)
    usual_cpu = median(turn["cpu"] / _calls_in(turn) for turn in turns)
    # A program with more threads than cores always has some waiting.
    usual_queue = sorted(turn["queued"] / _calls_in(turn) for turn in turns)[len(turns) // 4]
    total = 0.0
    made = 0
    stalls: list[tuple[int, float]] = []
    for turn in turns:
        calls, seconds = _calls_in(turn), sum(seconds for _, seconds in turn["batches"])
        excess = seconds - calls * typical
        idle = excess - max(0.0, turn["cpu"] - calls * usual_cpu)
        machines = max(0.0, min(idle, turn["queued"] - calls * usual_queue))
        total += seconds - machines
        for size, batch in turn["batches"]:
            made += size
            stall = (batch - size * typical) * (1 - machines / excess) if excess > 0 else 0.0
            if stall > max(size * typical / 2, _SHORTEST_STALL):
                stalls.append((made, stall))
    if not stalls:
        return WatchSummary(made, total / made, retained=_retained(turns))
    least = max(stall for _, stall in stalls) / 4
    places, lengths = zip(*(pair for pair in stalls if pair[1] >= least), strict=True)
    period = (places[-1] - places[0]) / (len(places) - 1) if len(places) > 1 else made
    return WatchSummary(made, total / made, len(places), median(lengths), period, _retained(turns))


def trend(log_ratios: Sequence[float]) -> float:
    """How much the log ratio of a watch's last third of turns exceeds that of its first."""
    third = len(log_ratios) // 3
    return median(log_ratios[-third:]) - median(log_ratios[:third]) if third >= 2 else 0.0


def recurs(effects: Sequence[float], bar: float) -> bool:
    """Whether an effect that some watches showed may be the program's own.

    The machine's stalls do not come again in the next process. The larger the effect, the more watches it takes to
    dismiss it.
    """
    *others, largest = sorted(effects, key=abs)
    if abs(largest) <= bar:
        return False
    return len(effects) < (4 if abs(largest) > 8 * bar else 2) or abs(fmean(others)) > bar
