"""Stopping rules: given a benchmark's rounds so far, whether to run another, and what the rounds come to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median, variance

from jaxperf.judge.agreement import Agreement, agreement, printed_agreement
from jaxperf.judge.judgement import Judgement, judge
from jaxperf.judge.rule import MOST_PAIRS, Rule
from jaxperf.measure.efforts import Effort, PointRun, PointWatch, ShortRun, Untimed, Watch, error_of_a_pair
from jaxperf.measure.rounds import Outcome
from jaxperf.options import Options
from jaxperf.probe.protocol import Summary
from jaxperf.records.model import Result
from jaxperf.stats.intervals import trimmed_estimate, turn_log_ratios
from jaxperf.stats.levels import error_of_a_level
from jaxperf.stats.watch import LEAST_GROWTH_BYTES
from jaxperf.suites.case import Case
from jaxperf.units import format_ratio

# A watch of the user's code: so many calls, within these seconds. Many rows share the longer time between them.
_WATCHED_CALLS = 1000
_WATCH_SECONDS = (0.5, 1.0, 5.0)
_SHARED_WATCH_SECONDS = 30.0
# A workload on the harness keeps no state, so it has little to hide.
_HARNESSED_WATCH_SECONDS = 0.2
# A later watch ends once it could have seen this many of the stalls that the first one saw.
_STALLS_TO_SEE = 6
# What the pairs of most benchmarks differ by on an idle machine. A benchmark's own pairs can only raise it.
_USUAL_SPREAD = 0.015
# Up to here every open benchmark gets its next pair. Beyond, only one whose verdict is in reach.
PAIRS_FOR_ALL = 16
# By way of a reference, the noise of rounds then gives a ratio of two points a 90% interval of about 1.15x.
_ERROR_OF_A_LEVEL = 0.045
_SECONDS_OF_A_POINT = 2.0
# A printed toss of a coin comes out one way on base and the other on head in all of these one time in 30,000.
_PAIRS_FOR_A_PRINTED_DIFFERENCE = 8


@dataclass(frozen=True)
class FixedRounds:
    """Stop after a fixed number of rounds. This is for what has no verdict, such as the points of a history."""

    rounds: int
    threshold: float = Options.threshold
    watch: float | None = 0
    """As for a verdict. The first round is a watch, and later ones are while the mean parts from the typical call."""
    spare: int = 0
    """Up to so many more rounds go to a benchmark whose processes disagree."""


@dataclass(frozen=True)
class UntilVerdict:
    threshold: float = Options.threshold
    max_pairs: int | None = None
    budget: float = Options.budget
    """Seconds for one benchmark. Neither this nor `max_pairs` cuts a change short of the pairs that it needs."""
    watch: float | None = None
    """The seconds of a benchmark's first watch. None chooses them, and with zero only typical calls count."""
    pause: int | None = None
    """Stop at so many pairs. The same trial without this goes on from them."""
    tolerated: Mapping[str, float] = field(default_factory=dict)
    """The ratios that --accept allows, by name. A name without its parameters covers all of them."""

    @classmethod
    def of(cls, options: Options) -> "UntilVerdict":
        return cls(options.threshold, options.max_pairs, options.budget, options.watch, None, options.accept)

    def after(self, change: Result) -> "UntilVerdict":
        """Return the rule for tracking down a known change. One that typical calls show needs no more watches."""
        return replace(self, watch=0) if change.changed and change.basis != "mean" else self


class Tally:
    """One benchmark's rounds in one trial."""

    def __init__(self, case: Case, stop: FixedRounds | UntilVerdict, rows: int) -> None:
        """The trial's `rows` share its time for watching."""
        self.case, self._watch, self._rows, self._limit = case, stop.watch, rows, math.log(stop.threshold)
        self.rounds: list[Outcome] = []
        self.outcomes: list[Outcome] = []
        """The rounds that were timed."""

    def add(self, outcome: Outcome) -> None:
        self.rounds.append(outcome)
        if not outcome.is_untimed:
            self.outcomes.append(outcome)

    def next_effort(self) -> Effort | None:
        """Return how long to sample in the next round, or None if the benchmark gets no further round."""
        raise NotImplementedError

    def rounds_left(self) -> int:
        """Guess how many rounds remain, for the progress message."""
        raise NotImplementedError

    def result(self) -> Result | None:
        return None

    def agreement(self) -> Agreement:
        return Agreement()

    def _first_watch(self, kind: type[Watch] = Watch) -> Watch:
        if self._watch:
            return kind(0, self._watch, self._watch)
        least, usual, most = _WATCH_SECONDS
        shared = min(most, max(least, _SHARED_WATCH_SECONDS / self._rows))
        seconds = _HARNESSED_WATCH_SECONDS if self.case.harnessed else shared
        # A cost that a program's own calls of a function never meet is no cost of that program.
        own_calls = self.case.repeats if self.case.kind == "jitted" else 0
        return kind(min(_WATCHED_CALLS, own_calls or math.inf), min(usual, seconds), seconds)

    def _short_run(self) -> ShortRun:
        return ShortRun(self._limit, _USUAL_SPREAD, is_warm=self.case.harnessed)

    def _watch_of_growth(self) -> Watch:
        return Watch(self.case.growth_over, _HARNESSED_WATCH_SECONDS, _WATCH_SECONDS[-1])

    def companion(self) -> Case | None:
        """Return the row of memory growth, if the first watch calls for one. It needs only enough calls to show it."""
        watches = [
            reading.watch for first in self.outcomes[:1] for reading in first.readings if reading.watch
        ]
        if not (retained := max((watch.retained for watch in watches), default=0.0)):
            return None
        return self.case.growth(min(watches[0].calls, 16 * math.ceil(LEAST_GROWTH_BYTES / retained)))


class FixedTally(Tally):
    def __init__(self, case: Case, stop: FixedRounds, rows: int) -> None:
        super().__init__(case, stop, rows)
        self._rounds, self._spare = stop.rounds, stop.spare

    def next_effort(self) -> Effort | None:
        if not self.rounds_left():
            return None
        if self.case.growth_over:
            return self._watch_of_growth()
        stalls = (any(one.excess > self._limit / 2 for one in outcome.readings) for outcome in self.outcomes)
        if self._watch != 0 and all(stalls):
            return self._first_watch(PointWatch)
        return PointRun(self._limit, _USUAL_SPREAD, is_warm=self.case.harnessed)

    def rounds_left(self) -> int:
        done = len(self.outcomes)
        if done < self._rounds:
            return self._rounds - done
        return int(done < self._rounds + self._spare and self._deserves_a_spare_round())

    def _deserves_a_spare_round(self) -> bool:
        by_side = zip(*(outcome.readings for outcome in self.outcomes), strict=True)
        sides = [side for side in by_side if all(min(one.samples, default=0) > 0 for one in side)]
        if sum(outcome.seconds for outcome in self.outcomes[1:]) >= _SECONDS_OF_A_POINT * len(sides):
            return False
        rounds = [[reading.samples for reading in row] for row in zip(*sides, strict=True)]
        return error_of_a_level(rounds) > _ERROR_OF_A_LEVEL


class PairedTally(Tally):
    def __init__(self, case: Case, stop: UntilVerdict, rows: int, names: Sequence[str]) -> None:
        super().__init__(case, stop, rows)
        self._stop, self._names = stop, names
        self._rule = Rule(stop.threshold, rows)
        self._tolerated = stop.tolerated.get(case.name, stop.tolerated.get(case.name.partition("(")[0]))

    def _forget(self) -> None:
        for outdated in ("judgement", "_effort", "_printed"):
            vars(self).pop(outdated, None)

    def add(self, outcome: Outcome) -> None:
        super().add(outcome)
        self._forget()

    def judge_by(self, rule: Rule) -> None:
        """Take the rule that all the trial's rows together have earned."""
        if rule != self._rule:
            self._rule = rule
            self._forget()

    @cached_property
    def judgement(self) -> Judgement:
        pairs = [outcome.readings for outcome in self.outcomes]
        return judge(self.case.info, pairs, self._rule, self._names, self._tolerated)

    @property
    def _charged(self) -> float:
        """The seconds that count against the budget. Watches do only while the verdict rests on them."""
        counts = (one for one in self.outcomes[1:] if self.judgement.needs_watch or not one.readings[0].watch)
        return sum(outcome.seconds for outcome in counts)

    def _later_watch(self) -> Watch:
        first = self._first_watch()
        watches = [reading.watch for reading in self.outcomes[0].readings if reading.watch]
        worst = max(watches, key=lambda watch: watch.stalls * watch.stall)
        share = min(1.0, _STALLS_TO_SEE / worst.stalls) if worst.stalls_matter else 1.0
        return Watch(worst.calls * share, first.least_seconds / 2, 1.5 * first.most_seconds)

    def _short_run(self) -> ShortRun:
        """Its turns go by the benchmark's own noise: what its pairs differ by, less what their turns explain."""
        observations = self.judgement.observations
        if len(observations) < 2 or not all(map(math.isfinite, observations)):
            return super()._short_run()
        turns = (turn_log_ratios(*(one.samples for one in outcome.readings)) for outcome in self.outcomes)
        between = variance(observations) - median(map(error_of_a_pair, turns)) ** 2
        spread = math.sqrt(max(_USUAL_SPREAD**2, between))
        return replace(super()._short_run(), spread=spread, expected=median(observations))

    def _is_affordable(self) -> bool:
        observations, pairs, stop = self.judgement.observations, len(self.outcomes), self._stop
        is_capped = pairs >= (stop.max_pairs or MOST_PAIRS)
        if pairs >= (stop.pause or math.inf):
            return False
        if len(observations) < self._rule.least_pairs:
            return not is_capped or abs(median(observations or [0])) > self._limit
        # Pairs never agree exactly, so a plain change may need one or two more than the least.
        is_due = len(observations) < self._rule.least_pairs + 2 and min(map(abs, observations)) > self._limit
        if is_capped or self._charged >= stop.budget:
            return is_due
        if stop.max_pairs or pairs < PAIRS_FOR_ALL or self._tolerated:
            return True
        needed = self._rule.pairs_to_settle(observations, is_hopeful=True)
        return needed is not None and needed * self._charged / pairs <= stop.budget

    def _is_settled(self) -> bool:
        """A `same` whose interval still reaches past the threshold gets more pairs, which may yet show a change."""
        found = self.judgement
        if found.result.verdict == "same" and found.observations and len(self.outcomes) < PAIRS_FOR_ALL:
            return max(map(abs, trimmed_estimate(found.observations).interval())) <= self._limit
        return found.is_final

    @cached_property
    def _printed(self) -> Agreement:
        ran = (
            one for one in self.rounds if one.is_untimed or all(reading.samples for reading in one.readings)
        )
        pairs = [one.said or ({}, {}) for one in ran]
        return printed_agreement(pairs) if pairs else Agreement()

    def _doubts_what_is_printed(self) -> bool:
        is_checked = len(self.rounds) >= max(len(self.outcomes) + 1, _PAIRS_FOR_A_PRINTED_DIFFERENCE)
        return not is_checked and bool(self._printed.differs)

    @staticmethod
    def _results(outcomes: Sequence[Outcome]) -> list[tuple[Summary, ...]]:
        return [outcome.results for outcome in outcomes if all(outcome.results or [{}])]

    @property
    def _furthest(self) -> list[Outcome]:
        """The rounds in which a stopped loop made the most passes."""
        most = max((one.passes for one in self.rounds), default=0)
        return [one for one in self.rounds if one.passes == most > 0]

    def _doubts_the_last_pass(self) -> bool:
        """Pairs make different numbers of passes, so a difference after the last one may be a toss of a coin."""
        is_checked = any(one.is_untimed for one in self.rounds) or len(self._furthest) != 1
        return not is_checked and bool(agreement(2 * self._results(self._furthest)).differs)

    def _after_the_last_pass(self) -> Agreement:
        if len(results := self._results(self._furthest)) == 1:
            return Agreement() if (alone := agreement(2 * results)).differs else alone
        found = agreement(results)
        return (
            found._replace(note=f"after {self._furthest[0].passes:,} passes {found.note}")
            if found.differs
            else found
        )

    def agreement(self) -> Agreement:
        """A printed difference comes first, as it can be shown."""
        returned = (
            self._after_the_last_pass() if self.case.in_step else agreement(self._results(self.outcomes))
        )
        printed = Agreement() if self._doubts_what_is_printed() else self._printed
        return max(printed, returned, key=lambda one: (bool(one.differs), one.differs is not None))

    def next_effort(self) -> Effort | None:
        return self._effort

    @property
    def has_its_verdict(self) -> bool:
        """Its outputs may still have to be checked."""
        return self._effort is None or isinstance(self._effort, Untimed)

    @cached_property
    def _effort(self) -> Effort | None:
        if self._is_settled() or not self._is_affordable():
            if self._doubts_the_last_pass():
                return Untimed(self._limit, _USUAL_SPREAD, passes=self._furthest[0].passes)
            return Untimed(self._limit, _USUAL_SPREAD) if self._doubts_what_is_printed() else None
        if self.case.growth_over:
            return self._watch_of_growth()
        if not self.outcomes and self._watch != 0:
            return self._first_watch()
        return self._later_watch() if self.judgement.needs_watch else self._short_run()

    def rounds_left(self) -> int:
        pairs = len(self.outcomes)
        return max(self._rule.least_pairs - pairs, 1 + pairs // 4) if self.next_effort() else 0

    def estimate(self) -> Result:
        """Return what is known so far. Before the first pair, that is what the rehearsal saw."""
        result = self.judgement.result
        if self.outcomes or len(self.case.estimate) != 2 or not all(self.case.estimate):
            return result
        base, head = self.case.estimate
        return replace(result, ratio=head / base, base=base, head=head)

    def _suggestion(self) -> str:
        if not (result := self.judgement.result).ratio:
            return ""
        pairs = "its one pair suggests" if result.pairs == 1 else f"its {result.pairs} pairs suggest"
        change = "worse" if result.worsening > 0 else "better"
        size = f"{format_ratio(math.exp(abs(result.worsening)))} {change}"
        return f", and {pairs} {size if abs(result.worsening) > self._limit else 'no change'}"

    def _what_would_settle(self) -> str:
        observations = self.judgement.observations
        if self.next_effort():
            return f"it was stopped before its verdict{self._suggestion()}; the same command goes on with it"
        if self.judgement.result.ratio is None:
            return "its value is zero in some processes and not in others, so it has no ratio"
        if observations and (pairs := self._rule.pairs_to_settle(observations)):
            pairs += len(self.outcomes) - len(observations)
            budget = math.ceil(max(self._stop.budget, 1.2 * pairs * self._charged / len(self.outcomes)))
            return f"about {pairs} pairs would settle it (--max-pairs {pairs} --budget {budget}), or a quieter machine"
        return "at this noise it lies too near the threshold to settle; try a quieter machine or another --threshold"

    def result(self) -> Result:
        """The last note of an `unsure` result says what would settle it."""
        result = self.judgement.result
        differs, note, _ = self.agreement()
        notes = [
            *(self.case.notes if result.pairs else ()),
            note,
            self._what_would_settle() if result.verdict == "unsure" else "",
        ]
        return replace(result, outputs_differ=differs, notes=(*result.notes, *filter(None, notes)))


def share_the_error_rate(tallies: Sequence[Tally], stop: UntilVerdict, rows: int) -> None:
    paired = [tally for tally in tallies if isinstance(tally, PairedTally)]
    rule = Rule(stop.threshold, rows).among(tally.judgement.observations for tally in paired)
    for tally in paired:
        tally.judge_by(rule)
