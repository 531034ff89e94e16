"""An axis: named specs in order, and how to look closer between two of them."""

from dataclasses import dataclass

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
    specs: list[Spec]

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

    def rank(self, name: str) -> int | None:
        """The point's place in the history, if names are not versions."""
        return None

    def start_at(self, oldest: str) -> None:
        """Hear which point is the history's oldest, for a range that starts there."""
