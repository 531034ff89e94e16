"""Asks an executor the questions of a search, all about one benchmark."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from jaxperf.deadline import OutOfTime
from jaxperf.errors import BuildError, UnreachableError
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import FixedRounds, UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.bisection import Answer, Attempt, Finding, Search
from jaxperf.search.symptoms import Symptom
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec

# What is still open after so many pairs lies near the bar, where either answer is good enough to go on with.
_PAIRS_OF_A_RACE = 3
# The second pair shows which results repeat.
_PAIRS_FOR_A_SYMPTOM = 2
_PLAIN_GAIN, _PAIRS_FOR_A_PLAIN_GAIN = 1.5, 2
# A change is plain if its whole interval lies beyond this many times the threshold, which is 1.54x by default.
_PLAIN_MARGIN = 1.4


def as_a_plain_gain(result: Result) -> Result | None:
    """A cure is a piece of advice and no verdict on the user's code, so a large gain needs no further pairs."""
    is_plain = result.verdict == "unsure" and result.worsening_range[1] < -math.log(_PLAIN_GAIN)
    return replace(result, verdict="faster", notes=()) if is_plain else None


@dataclass(frozen=True)
class Inquiry:
    """The journal answers a question that was asked before. At the time limit, every method raises OutOfTime."""

    executor: Executor
    case: Case
    stop: UntilVerdict
    together: tuple[Case, ...] = ()
    """Other benchmarks that will be asked the same first questions, and can share workers with this one."""
    among: int = 0
    """How many questions share the rate of false alarms, if more than those."""
    symptom: Symptom | None = None
    """What is looked for, if not a change in the benchmark's value."""
    rows_of_its_run: tuple[Case, ...] = ()
    """All the rows of this one's run, in their order, that are still to be searched.

    Each pair for this row measures them too, and the journal keeps that for their own searches.
    """

    def looking_for(self, symptom: Symptom) -> "Inquiry":
        stop = replace(self.stop, watch=0, pause=_PAIRS_FOR_A_SYMPTOM)
        return replace(self, stop=stop, symptom=symptom)

    def _trial(self, base: Spec, head: Spec, attempt: Attempt = Attempt.FIRST) -> Trial:
        cases = self.together if self.together and attempt == Attempt.FIRST else (self.case,)
        # A second opinion takes the place of the first verdict, so it needs as much evidence.
        among = self.among or (len(self.together) if attempt == Attempt.SECOND_OPINION else 0)
        return Trial((base, head), cases, self.stop, attempt=attempt, among=among)

    def _measure_the_whole_run(self, trial: Trial) -> None:
        """Go pair by pair, so that no process is started for the other rows alone."""
        for pairs in count(1):
            stop = replace(self.stop, pause=pairs)
            report = self.executor.run(
                replace(trial, cases=self.rows_of_its_run, stop=stop, among=trial.rows)
            )
            own = next(result for result in report.record.results if result.name == self.case.name)
            if own.verdict != "unsure" or own.pairs < pairs or pairs == self.stop.pause:
                return

    def _report(self, trial: Trial) -> Report | BuildError:
        try:
            if len(self.rows_of_its_run) > 1 and trial.is_paired:
                self._measure_the_whole_run(trial)
            report = self.executor.run(trial)
        except UnreachableError:
            raise  # No fault of these sides': stepping round them would blur the answer for good.
        except BuildError as error:
            return error
        if self.case.name in report.unfinished:
            raise OutOfTime
        return report

    def _ask(self, base: Spec, head: Spec, attempt: Attempt) -> Answer:
        if isinstance(report := self._report(self._trial(base, head, attempt)), BuildError):
            unable = frozenset(side for side, spec in enumerate((base, head)) if not self.runs(spec))
            return Answer(Result(self.case.name, "failed", "", notes=(str(report),)), unable)
        result = next(result for result in report.record.results if result.name == self.case.name)
        if self.symptom:
            return self.symptom.answer(result, report)
        last = report.record.rounds[self.case.name][-1]
        return Answer(result, frozenset(side for side in (0, 1) if last[side].reason and not result.changed))

    def _paused(self, pause: int | None) -> "Inquiry":
        return replace(self, stop=replace(self.stop, pause=pause or self.stop.pause))

    def compare(
        self, base: Spec, head: Spec, attempt: Attempt = Attempt.FIRST, pause: int | None = None
    ) -> Result:
        """With `pause` it takes no more than so many pairs, which a later call builds on."""
        return self._paused(pause)._ask(base, head, attempt).result

    def _race(self, base: Spec, head: Spec, bar: float) -> Answer:
        for pairs in range(1, _PAIRS_OF_A_RACE + 1):
            answer = self._paused(pairs)._ask(base, head, Attempt.FIRST)
            low, high = answer.result.worsening_range
            if not answer.result.pairs or not low <= bar <= high:
                break
        return answer

    def race(self, base: Spec, head: Spec, bar: float) -> Result:
        """Take pairs until the interval lies on one side of a log ratio. This only picks candidates."""
        return self._race(base, head, bar).result

    def _plain_change(self, base: Spec, head: Spec) -> Result | None:
        """Return an early result if it shows a large change. If it does not, the full comparison reuses its pairs."""
        if self.case.kind == "part":  # A small part of a script can be `same` whatever its ratio.
            return None
        # One pair has no spread of its own, so a single stall could pass for a change.
        for pairs in range(2, _PAIRS_OF_A_RACE + 1):
            early = self.compare(base, head, pause=pairs)
            low, high = early.worsening_range
            if max(low, -high) > math.log(_PLAIN_MARGIN * self.stop.threshold):
                return early
        return None

    def gain(self, base: Spec, head: Spec) -> Result:
        """Compare a cure with the code as it is. Two pairs will do if their whole interval shows a plain gain."""
        early = self.compare(base, head, pause=_PAIRS_FOR_A_PLAIN_GAIN)
        return as_a_plain_gain(early) or self.compare(base, head)

    def targets(self, base: Spec, head: Spec) -> tuple[TargetInfo, TargetInfo]:
        old, new = self.executor.targets((base, head))
        return old, new

    def runs(self, spec: Spec) -> bool:
        report = self._report(Trial((spec,), (self.case,), FixedRounds(1)))
        if not isinstance(report, Report):
            return False
        (reading,) = report.record.rounds[self.case.name][0]
        return self.symptom.is_able([reading]) if self.symptom else bool(reading.samples)

    def search(
        self,
        specs: Sequence[Spec],
        on_narrow: Callable[[int, int], None],
        on_step: Callable[[Finding], None] = lambda found: None,
    ) -> Search:
        def at_points(answer: Answer, *points: int) -> Answer:
            return Answer(answer.result, frozenset(points[side] for side in answer.unable))

        def ask(low: int, high: int, attempt: Attempt) -> Answer:
            return at_points(self._ask(specs[low], specs[high], attempt), low, high)

        def glance(low: int, high: int, bar: float) -> Answer:
            return at_points(self._race(specs[low], specs[high], bar), low, high)

        def plain_change(low: int, high: int) -> Result | None:
            return self._plain_change(specs[low], specs[high])

        def anticipate(ranges: Iterator[tuple[int, int]]) -> None:
            likeliest = islice(ranges, self.executor.width)
            self.executor.anticipate([self._trial(specs[low], specs[high]) for low, high in likeliest])

        return Search(ask, glance, plain_change, self.stop.threshold, on_narrow, anticipate, on_step)
