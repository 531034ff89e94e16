"""Stopping rules: given a benchmark's rounds so far, whether to run another, and what the rounds come to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from jaxperf.judge.agreement import agreement
from jaxperf.judge.judgement import Judgement, judge
from jaxperf.judge.rule import MOST_PAIRS, Rule
from jaxperf.measure.efforts import Effort, ShortRun, Watch
from jaxperf.measure.rounds import Outcome
from jaxperf.options import Options
from jaxperf.records.model import Result
from jaxperf.stats.watch import LEAST_GROWTH_BYTES
from jaxperf.suites.case import Case

WATCHED_CALLS = 1000
# Up to here every open benchmark gets its next pair. Beyond, only one whose verdict is in reach.
_PAIRS_FOR_ALL = 16
_HARNESSED_WATCH_SECONDS = 0.2
# A workload on the harness is warm and keeps no state, so its first turns are as good as later ones.
_HARNESSED = ShortRun(seconds=0.02, min_turns=4, slow_seconds=0.2)
_BRIEF = ShortRun(seconds=0.02, min_turns=4, slow_seconds=0.1, noisy_seconds=0.1)


@dataclass(frozen=True)
class FixedRounds:
    """Stop after a fixed number of rounds. This is for the points of a history, which have no verdict."""

    rounds: int
    effort: ShortRun = _BRIEF
    watch: float | None = 0
    """As for a verdict. The first round is a watch, and later ones are while the mean parts from the typical call."""
    threshold: float = Options.threshold


@dataclass(frozen=True)
class UntilVerdict:
    threshold: float = Options.threshold
    max_pairs: int | None = None
    budget: float = Options.budget
    """Seconds for one benchmark. It never cuts a benchmark short of the pairs that a verdict needs."""
    watch: float | None = None
    """The seconds of a benchmark's first watch. None chooses them, and with zero only typical calls count."""
    pause: int | None = None
    """Stop at so many pairs, under the same rule. The same trial without this goes on from them."""

    @classmethod
    def of(cls, options: Options) -> "UntilVerdict":
        return cls(options.threshold, options.max_pairs, options.budget, options.watch)

    def after(self, change: Result) -> "UntilVerdict":
        """For tracking down a known change. One that typical calls show needs no more watches."""
        return replace(self, watch=0) if change.changed and change.basis != "mean" else self


class Tally:
    """One benchmark's rounds in one trial."""

    def __init__(self, case: Case, watch: float | None, rows: int) -> None:
        """The trial's `rows` share its time for watching."""
        self.case, self._watch, self._rows = case, watch, rows
        self.outcomes: list[Outcome] = []

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)

    @property
    def seconds(self) -> float:
        return sum(outcome.seconds for outcome in self.outcomes)

    def next_effort(self) -> Effort | None:
        """How long to sample in the next round, or None if the benchmark gets no further round."""
        raise NotImplementedError

    def rounds_left(self) -> int:
        """A guess at how many rounds remain, for the progress message."""
        raise NotImplementedError

    def result(self) -> Result | None:
        return None

    def _first_watch(self) -> Watch:
        if self._watch:
            return Watch(0, self._watch, self._watch)
        seconds = _HARNESSED_WATCH_SECONDS if self.case.harnessed else min(5.0, max(0.5, 30 / self._rows))
        return Watch(WATCHED_CALLS, min(1.0, seconds), seconds)

    def companion(self) -> Case | None:
        """Return the row of memory growth, if the first watch calls for one."""
        watches = [
            reading.watch for first in self.outcomes[:1] for reading in first.readings if reading.watch
        ]
        if not (retained := max((watch.retained for watch in watches), default=0.0)):
            return None
        return self.case.growth(min(watches[0].calls, max(16, math.ceil(16 * LEAST_GROWTH_BYTES / retained))))


class FixedTally(Tally):
    def __init__(self, case: Case, stop: FixedRounds, rows: int) -> None:
        super().__init__(case, stop.watch, rows)
        self._stop = stop

    def next_effort(self) -> Effort | None:
        if not self.rounds_left():
            return None
        if self.case.growth_over:
            return Watch(self.case.growth_over, 0.2, 5.0)
        least = math.log(self._stop.threshold) / 2
        stalls = (any(reading.excess > least for reading in outcome.readings) for outcome in self.outcomes)
        return self._first_watch() if self._watch != 0 and all(stalls) else self._stop.effort

    def rounds_left(self) -> int:
        return max(0, self._stop.rounds - len(self.outcomes))


class PairedTally(Tally):
    def __init__(self, case: Case, stop: UntilVerdict, rows: int, names: Sequence[str]) -> None:
        """The trial's `rows` share its error rate and its time for watching."""
        super().__init__(case, stop.watch, rows)
        self._stop, self._names = stop, names
        self._rule = Rule(stop.threshold, rows, stop.max_pairs or MOST_PAIRS)

    def add(self, outcome: Outcome) -> None:
        super().add(outcome)
        for outdated in ("_judgement", "_is_affordable"):
            vars(self).pop(outdated, None)

    @cached_property
    def _judgement(self) -> Judgement:
        return judge(self.case.info, [outcome.readings for outcome in self.outcomes], self._rule, self._names)

    @property
    def _charged(self) -> float:
        """The seconds that count against the budget. The first watch has a limit of its own."""
        return self.seconds - sum(first.seconds for first in self.outcomes[:1] if first.readings[0].watch)

    def _later_watch(self) -> Watch:
        """As many calls as the first, unless six of its stalls take fewer."""
        first = self._first_watch()
        watches = [reading.watch for reading in self.outcomes[0].readings if reading.watch]
        worst = max(watches, key=lambda watch: watch.stalls * watch.stall)
        is_stalls = worst.stalls * worst.stall > 0.05 * worst.calls * worst.mean
        calls = worst.calls * min(1.0, 6 / worst.stalls) if is_stalls else worst.calls
        return Watch(calls, min(0.5, first.least_seconds), 1.5 * first.most_seconds)

    def _short_run(self) -> ShortRun:
        result = self._judgement.result
        expected = math.log(result.ratio) if result.ratio and result.basis == "typical" else 0.0
        return replace(_HARNESSED if self.case.harnessed else ShortRun(), expected=expected)

    @cached_property
    def _is_affordable(self) -> bool:
        found, pairs = self._judgement, len(self.outcomes)
        if pairs >= min(self._rule.max_pairs, self._stop.pause or math.inf):
            return False
        if len(found.observations) < self._rule.pairs_for_change(0):
            return True
        if self._charged >= self._stop.budget:
            return False
        if self._stop.max_pairs or pairs < _PAIRS_FOR_ALL:
            return True
        needed = self._rule.pairs_to_settle(found.observations, doubt=1.0)
        return needed is not None and needed * self._charged / pairs <= self._stop.budget

    def next_effort(self) -> Effort | None:
        if self._judgement.is_final or not self._is_affordable:
            return None
        if self.case.growth_over:
            return Watch(self.case.growth_over, 0.2, 1.5 * self._first_watch().most_seconds)
        if not self.outcomes and self._stop.watch != 0:
            return self._first_watch()
        return self._later_watch() if self._judgement.needs_watch else self._short_run()

    def rounds_left(self) -> int:
        pairs = len(self.outcomes)
        return max(self._rule.pairs_for_change(0) - pairs, 1 + pairs // 4) if self.next_effort() else 0

    def _what_would_settle(self) -> str:
        observations = self._judgement.observations
        if self.next_effort():
            return "it was stopped before its verdict; the same command goes on with it"
        if self._judgement.result.ratio is None:
            return "its value is zero in some processes and not in others, so it has no ratio"
        if observations and (pairs := self._rule.pairs_to_settle(observations)):
            pairs += len(self.outcomes) - len(observations)
            budget = math.ceil(max(self._stop.budget, 1.2 * pairs * self._charged / len(self.outcomes)))
            return f"about {pairs} pairs would settle it (--max-pairs {pairs} --budget {budget}), or a quieter machine"
        return "at this noise it lies too near the threshold to settle; try a quieter machine or another --threshold"

    def result(self) -> Result:
        """The last note of an `unsure` result says what would settle it."""
        result = self._judgement.result
        differs, note = agreement(
            [outcome.results for outcome in self.outcomes if all(outcome.results or [{}])]
        )
        notes = [note, self._what_would_settle() if result.verdict == "unsure" else ""]
        return replace(result, outputs_differ=differs, notes=(*result.notes, *filter(None, notes)))
