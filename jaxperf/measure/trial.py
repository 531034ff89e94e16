"""A trial: one piece of measuring, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jaxperf.files import digest
from jaxperf.measure.stopping import FixedRounds, UntilVerdict
from jaxperf.records.model import Record, TargetInfo
from jaxperf.specs.spec import Spec
from jaxperf.suites.case import Case


@dataclass(frozen=True)
class Trial:
    specs: tuple[Spec, ...]
    cases: tuple[Case, ...]
    stop: UntilVerdict | FixedRounds
    kind: Literal["sweep", "confirmation", "comparison"] = "comparison"
    attempt: str = ""
    """Trials that differ in this share no samples, so a second attempt is a fresh one."""

    def key(self, targets: Sequence[TargetInfo]) -> str:
        """Names its sides in the journal. The targets tell apart what one spec can come to, such as two nightlies."""
        return digest(
            [[spec.key for spec in self.specs], [t.packages for t in targets], self.kind, self.attempt]
        )


@dataclass(frozen=True)
class Report:
    """What an executor returns for a trial."""

    record: Record
    cases: tuple[Case, ...]
    """The trial's, and any rows that their rounds called for."""
    unfinished: tuple[str, ...] = ()
    """The benchmarks that the time limit or an interruption left open."""
    printed: tuple[str, ...] = ("", "")
