"""Confirmed steps across a series, and the changes of surroundings that may explain them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from jaxperf.records.history import Curve, Series, Step, neighbours
from jaxperf.records.model import Result
from jaxperf.stats.intervals import log_ratio
from jaxperf.stats.verdicts import Rule

# The same margin that a verdict needs by default.
NOTICEABLE = Rule.threshold


def latest_release(curve: Curve) -> str | None:
    return next((p.release for p in reversed(curve.points.values()) if p.value is not None), None)


@dataclass(frozen=True)
class Change:
    curve: Curve
    step: Step

    @property
    def size(self) -> float:
        """At least 1, either way. A count that leaves or reaches zero has no ratio, and counts as doubled."""
        return max(self.step.ratio, 1 / self.step.ratio) if self.step.ratio else 2.0

    @cached_property
    def now(self) -> float:
        """The latest point over the point before the step. No paired comparison stands behind it."""
        was = self.curve.points[self.step.before].value or 0.0
        latest = self.curve.points[latest_release(self.curve) or self.step.after].value or 0.0
        if was > 0:
            return latest / was
        return math.inf if latest > was else 1.0

    @property
    def left(self) -> float:
        """How many times worse the latest point is than the point before the step."""
        return (1 / self.now if self.now else math.inf) if self.curve.benchmark.higher_is_better else self.now

    @property
    def is_open(self) -> bool:
        """A regression with no confirmed fix, from which the curve has not drifted back either."""
        if not self.step.slower or self.step.fixed_in:
            return False
        return self.step.after == latest_release(self.curve) or self.left > NOTICEABLE

    @property
    def fixes(self) -> list[Step]:
        return [step for step in self.curve.steps if step.fixed_in == self.step.after]


def changes_of(curves: Iterable[Curve]) -> list[Change]:
    return [Change(curve, step) for curve in curves for step in curve.steps]


def by_release(series: Series) -> dict[str, list[Change]]:
    """Newest release first. Within one: regressions, then improvements, the largest of each first."""
    grouped: dict[str, list[Change]] = {release: [] for release in reversed(series.releases)}
    for change in sorted(changes_of(series.curves.values()), key=lambda c: (not c.step.slower, -c.size)):
        grouped[change.step.after].append(change)
    return grouped


def unfixed(series: Series) -> list[Change]:
    """Ranked by how much of the step is left."""
    still_open = [change for change in changes_of(series.curves.values()) if change.is_open]
    return sorted(still_open, key=lambda change: -min(change.size, change.left))


def unchecked_jumps(series: Series) -> int:
    """How many jumps are large enough for a sweep to check, and have had no paired comparison."""
    return sum(
        (before.release, after.release) not in curve.checks
        and abs(log_ratio(before.value or 0.0, after.value or 0.0)) >= math.log(NOTICEABLE**2)
        for curve in series.curves.values()
        for before, after in neighbours(curve)
    )


def not_upheld(curve: Curve) -> dict[tuple[str, str], Result]:
    """The paired comparisons of neighbours that made no step."""
    steps = {(step.before, step.after) for step in curve.steps}
    pairs = ((before.release, after.release) for before, after in neighbours(curve))
    return {pair: curve.checks[pair] for pair in pairs if pair in curve.checks and pair not in steps}


def eras(series: Series) -> dict[str, dict[str, str]]:
    """For Python and for NumPy: each X.Y, by the first of the releases in a row that ran with it."""
    found: dict[str, dict[str, str]] = {"Python": {}, "NumPy": {}}
    for release, target in series.releases.items():
        for name, version in (("Python", target.python), ("NumPy", target.packages.get("numpy", ""))):
            minor = ".".join(version.split(".")[:2])
            if minor and minor != next(reversed(found[name].values()), None):
                found[name][release] = minor
    return found


def surroundings(series: Series) -> dict[str, list[str]]:
    """For each release that ran with another Python or NumPy than the one before it: the new ones."""
    found: dict[str, list[str]] = {}
    for name, starts in eras(series).items():
        for release, version in list(starts.items())[1:]:
            found.setdefault(release, []).append(f"{name} {version}")
    return found
