"""An axis: named specs in order, and how to look closer between two of them."""

from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass

from jaxperf.records.ancestry import Ancestry
from jaxperf.records.model import AxisInfo
from jaxperf.search.bisection import Finding
from jaxperf.search.culprit import Culprit
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec


@dataclass
class Axis:
    reader: SpecReader
    info: AxisInfo
    names: list[str]
    specs: Sequence[Spec]

    # For `bisect` and `explain`.

    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> "Axis | None":
        """The axis from one target to another, or None if they are not of this kind."""
        return None

    def finer(self, inquiry: Inquiry, found: Finding) -> "Axis | None":
        """An axis that spans this step, and on which it can be placed more exactly."""
        return None

    def culprit(self, inquiry: Inquiry, found: Finding) -> Culprit:
        """What lies behind a step that no finer axis can place. This may take a search of its own."""
        return Culprit()

    # For `run`.

    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> "Axis | None":
        """The points that `run` was given, or None if they are not of this kind."""
        return None

    def name_of(self, spelling: str) -> str:
        """The name under which a history knows the point that the user spelled."""
        raise NotImplementedError

    def point(self, name: str, reference: str) -> Spec:
        """Any point of the history, also one outside this range, held as still as can be against the reference."""
        raise NotImplementedError

    def points(self, names: Sequence[str], reference: str) -> tuple[Spec, ...]:
        """Return these points as they are measured together."""
        return tuple(self.point(name, reference) for name in names)

    def stand_in(self, name: str, reference: str, candidates: Iterable[str]) -> str | None:
        """Return which of the candidates takes the reference's place beside a point that is too unlike it."""
        return None

    def rank(self, name: str) -> int | None:
        """The point's place in the history, if names are not versions."""
        return None

    def start_at(self, oldest: str | None) -> None:
        """Hear which point is the history's oldest, if it has any, for a range that starts there."""

    @property
    def far_end(self) -> str:
        """Where benchmarks are listed besides the reference, from which an API that they use may be missing."""
        return self.names[0]

    def ancestry(self) -> Ancestry | None:
        return None

    def joinable(self) -> Container[str] | None:
        """Return the points that may share a curve with these, or None if all of the history's may."""
        return None

    def wanted(self, measured: Collection[str]) -> Sequence[str]:
        """Return the points that a curve should have, given those that it has besides the reference."""
        return self.names

    def within(self, before: str, after: str, passed_over: Container[str]) -> Sequence[str]:
        """Return points at which to look closer at a step."""
        return ()

    @property
    def remembers_failures(self) -> bool:
        """Whether a point that cannot be built is not to be tried again."""
        return False
