"""What each release changed, in one line."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from jaxperf.dashboard.changes import Change, changes_of
from jaxperf.history.series import Series


@dataclass(frozen=True)
class ReleaseSummary:
    changes: Sequence[Change]
    compared: int
    """How many benchmarks have a value here and at an earlier point."""
    elsewhere: Sequence[Change]
    """Regressions that only other hardware has confirmed."""

    @property
    def words(self) -> str:
        if not self.compared:
            return "Nothing earlier was measured to compare it with."
        slower = sum(change.step.slower for change in self.changes)
        unchanged = self.compared - len(self.changes)
        text = f"{slower} slower, {len(self.changes) - slower} faster and {unchanged} unchanged."
        if not slower:
            return text
        curable = sum(bool(change.ways) for change in self.changes)
        return f"{text} A way round is known for {curable or 'none'} of the slower."


def summaries(series: Series) -> dict[str, ReleaseSummary]:
    """Newest release first. Within one: regressions, then improvements, the largest of each first."""
    here, elsewhere = defaultdict(list), defaultdict(list)
    for change in sorted(changes_of(series.curves.values()), key=lambda c: (not c.step.slower, -c.size)):
        here[change.step.after].append(change)
    for curve in series.curves.values():
        own = {step.after for step in curve.steps if step.slower}
        for change in changes_of(curve.beside):
            if change.step.slower and change.step.after not in own:
                elsewhere[change.step.after].append(change)
    compared = Counter(name for curve in series.curves.values() for name in curve.measured[1:])
    return {
        name: ReleaseSummary(here[name], compared[name], elsewhere[name])
        for name in reversed(series.releases)
    }
