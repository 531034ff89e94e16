"""Asks an executor the questions of a search, all about one benchmark."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from jaxperf.deadline import OutOfTime
from jaxperf.errors import BuildError, UnreachableError
from jaxperf.measure.efforts import ShortRun
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import FixedRounds, UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.bisection import Answer, Attempt, Search
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec


@dataclass(frozen=True)
class Inquiry:
    """The journal answers a question that was asked before. At the time limit, every method raises OutOfTime."""

    executor: Executor
    case: Case
    stop: UntilVerdict
    together: tuple[Case, ...] = ()
    """Other benchmarks that will be asked the same first questions, and can share workers with this one."""

    def _starts(self, spec: Spec) -> bool:
        try:
            self.executor.check(spec)
        except UnreachableError:
            raise  # No fault of this point's: stepping round it would blur the answer for good.
        except BuildError:
            return False
        return True

    def _trial(self, base: Spec, head: Spec, attempt: Attempt = Attempt.FIRST) -> Trial:
        cases = self.together if self.together and attempt == Attempt.FIRST else (self.case,)
        return Trial((base, head), cases, self.stop, attempt=attempt)

    def _ask(self, base: Spec, head: Spec, attempt: Attempt) -> Answer:
        try:
            report = self.executor.run(self._trial(base, head, attempt))
        except UnreachableError:
            raise
        except BuildError as error:
            unable = frozenset(side for side, spec in enumerate((base, head)) if not self._starts(spec))
            return Answer(Result(self.case.name, "failed", "", notes=(str(error),)), unable)
        if self.case.name in report.unfinished:
            raise OutOfTime
        result = next(result for result in report.record.results if result.name == self.case.name)
        last = report.record.rounds[self.case.name][-1]
        return Answer(result, frozenset(side for side in (0, 1) if last[side].reason and not result.changed))

    def compare(self, base: Spec, head: Spec, attempt: Attempt = Attempt.FIRST) -> Result:
        return self._ask(base, head, attempt).result

    def glimpse(self, base: Spec, head: Spec, pairs: int) -> Result:
        """A ratio from a few pairs, which a later `compare` builds on."""
        return replace(self, stop=replace(self.stop, pause=pairs)).compare(base, head)

    def targets(self, base: Spec, head: Spec) -> tuple[TargetInfo, TargetInfo]:
        old, new = self.executor.targets((base, head))
        return old, new

    def runs(self, spec: Spec) -> bool:
        try:
            report = self.executor.run(Trial((spec,), (self.case,), FixedRounds(1, ShortRun(slow_seconds=0))))
        except UnreachableError:
            raise
        except BuildError:
            return False
        if report.unfinished:
            raise OutOfTime
        return bool(report.record.rounds[self.case.name][0][0].samples)

    def search(self, specs: Sequence[Spec], on_narrow: Callable[[int, int], None]) -> Search:
        def ask(low: int, high: int, attempt: Attempt) -> Answer:
            answer = self._ask(specs[low], specs[high], attempt)
            return Answer(answer.result, frozenset((low, high)[side] for side in answer.unable))

        def anticipate(ranges: Iterator[tuple[int, int]]) -> None:
            likeliest = islice(ranges, self.executor.width)
            self.executor.anticipate([self._trial(specs[low], specs[high]) for low, high in likeliest])

        return Search(ask, self.stop.threshold, on_narrow, anticipate)
