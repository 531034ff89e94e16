"""What the rehearsal sees of a program's loops, and which of them is its main one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, median_high

from jaxperf.probe.outline import backlog

# One pass to compile, and two to time.
LEAST_PASSES = 3
# A loop that goes round fewer times in each pass of the loop around it, as over layers, is a part of that pass.
_LEAST_PASSES_WITHIN = 10
MILESTONES = (10, 50, 250, 1000)
"""Numbers of passes that lie far apart, so that two rehearsals of one program choose the same."""
_SAME_PEAK = 1.01


def milestone_within(passes: float) -> int:
    return max((count for count in MILESTONES if count <= passes), default=LEAST_PASSES)


@dataclass(eq=False)
class WatchedLoop:
    label: str
    outer: "WatchedLoop | None"
    entries: int = 0
    passes: int = 0
    drives_jax: bool = False
    began: float = 0.0
    """When its third pass began."""
    times: list[float] = field(default_factory=list)
    """Of its first passes."""
    spent: float = 0.0
    """In all passes but the first."""
    spent_running: float = 0.0
    """In those of them that compiled nothing."""
    milestones: dict[int, tuple[float, int]] = field(default_factory=dict)
    """The peak memory after so many passes, and how many lines had printed."""
    looks: list[tuple[float, int]] = field(default_factory=list)
    """`spent_running` and `passes` at each look that found other threads or processes."""

    @property
    def each(self) -> float:
        """The seconds of a pass, with its share of rare work, but with no compilation unless that is typical."""
        return max(median_high(self.times[1:] or [0.0]), self.spent_running / max(1, self.passes))

    @property
    def seconds(self) -> float:
        return self.each * self.passes

    def around(self) -> list["WatchedLoop"]:
        return [self.outer, *self.outer.around()] if self.outer else []

    def settled(self) -> int:
        """Return the first milestone that shows all that the later ones do."""
        if not self.milestones:
            return 0
        last_peak, last_lines = self.milestones[max(self.milestones)]
        same = (
            passes
            for passes, (peak, lines) in self.milestones.items()
            if _SAME_PEAK * peak >= last_peak and lines == last_lines
        )
        return min(same)

    def backlog(self) -> float:
        """Compare its first passes with those of the later half of its time."""
        later = [look for look in self.looks if look[0] >= self.spent_running / 2]
        first = self.times[LEAST_PASSES - 1 :][: backlog.FIRST_PASSES]
        if not later or not first or later[0][1] >= self.passes:
            return 0.0
        spent, passes = later[0]
        return backlog.slowdown(fmean(first), (self.spent_running - spent) / (self.passes - passes))


def main_loop(loops: Iterable[WatchedLoop]) -> WatchedLoop | None:
    """Return the innermost loop that holds most of the time. Those that give JAX work come first."""

    def stands_alone(loop: WatchedLoop) -> bool:
        is_part = any(outer.passes >= LEAST_PASSES for outer in loop.around())
        return loop.passes >= (_LEAST_PASSES_WITHIN * loop.entries if is_part else LEAST_PASSES)

    able = list(filter(stands_alone, loops))
    able = [loop for loop in able if loop.drives_jax] or able
    if not (heaviest := max(able, key=lambda loop: loop.seconds, default=None)):
        return None
    inner = (loop for loop in able if heaviest in loop.around() and 2 * loop.seconds > heaviest.seconds)
    return max(inner, key=lambda loop: len(loop.around()), default=heaviest)
