"""The paired comparison: more process pairs for each benchmark until its verdict is clear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from jaxperf.measure.agreement import disagreement
from jaxperf.measure.rounds import Effort, Outcome, Rounds
from jaxperf.measure.suite import Case
from jaxperf.measure.worker import Side
from jaxperf.options import Options
from jaxperf.records.model import Reading, Result
from jaxperf.stats.intervals import pair_log_ratio, trimmed_estimate
from jaxperf.stats.verdicts import PAIRS_FOR_CHANGE, Rule, Verdict
from jaxperf.units import format_value


@dataclass(frozen=True)
class Policy:
    threshold: float = Options.threshold
    max_pairs: int = Options.max_pairs
    budget: float = Options.budget
    """Seconds for one benchmark. It never cuts a benchmark short of the pairs that a verdict needs."""


@dataclass
class _Tally:
    case: Case
    pairs: list[list[Reading]] = field(default_factory=list)
    log_ratios: list[float] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    seconds: float = 0.0
    verdict: Verdict = "unsure"

    @property
    def troubled(self) -> bool:
        return len(self.pairs) > len(self.log_ratios)


def _on_sides(names: Sequence[str], texts: Sequence[str]) -> list[str]:
    if texts[0] == texts[1]:
        return [f"both sides: {texts[0]}"] if texts[0] else []
    return [f"{name}: {text}" for name, text in zip(names, texts, strict=True) if text]


class PairedComparison:
    def __init__(self, base: Side, head: Side, cases: Sequence[Case], policy: Policy) -> None:
        labels = (base.info.label, head.info.label)
        self._names = ("base", "head") if labels[0] == labels[1] else labels
        self._policy = policy
        self._rule = Rule(policy.threshold, max(1, len(cases)), policy.max_pairs)
        self._rounds = Rounds([base, head], Effort(), needs_all=True)
        self._tallies = {case.name: _Tally(case) for case in cases}
        self.printed: list[str] = ["", ""]
        """The last of what a plain script printed on each side."""

    def _is_open(self, tally: _Tally) -> bool:
        affordable = len(tally.pairs) < PAIRS_FOR_CHANGE or tally.seconds < self._policy.budget
        undecided = tally.verdict == "unsure" and not tally.troubled
        return undecided and affordable and len(tally.pairs) < self._policy.max_pairs

    def _note(self, tally: _Tally, facts: list[dict[str, Any]]) -> None:
        notes = _on_sides(self._names, ["; ".join(side.get("notes", [])) for side in facts])
        if len(tally.pairs) == 1 and (difference := disagreement(*(side.get("values") for side in facts))):
            notes.append(difference)
        tally.notes.update(dict.fromkeys(notes))
        if tally.case.address.get("form") == "script":
            self.printed = [side.get("output") or old for side, old in zip(facts, self.printed, strict=True)]

    def _add(self, outcome: Outcome) -> None:
        tally = self._tallies[outcome.case.name]
        tally.pairs.append(outcome.readings)
        tally.seconds += outcome.seconds
        self._note(tally, outcome.facts)
        if all(reading.samples for reading in outcome.readings):
            floor = -math.inf if tally.case.floor is None else tally.case.floor
            base, head = ([max(floor, sample) for sample in reading.samples] for reading in outcome.readings)
            tally.log_ratios.append(pair_log_ratio(base, head))
            tally.verdict = self._rule.decide(tally.log_ratios)

    def run(self) -> "PairedComparison":
        number = 0
        while cases := [tally.case for tally in self._tallies.values() if self._is_open(tally)]:
            number += 1
            heading = f"{' against '.join(self._names)}, pair {number}, {len(cases)} undecided"
            for outcome in self._rounds.run(cases, heading):
                self._add(outcome)
        return self

    def _what_would_settle(self, tally: _Tally) -> str:
        if self._is_open(tally):
            return "it was interrupted; run it again"
        if not math.isfinite(trimmed_estimate(tally.log_ratios).error):
            return "its value is zero in some processes and not in others, so it has no ratio"
        if pairs := self._rule.pairs_to_settle(tally.log_ratios):
            budget = math.ceil(max(self._policy.budget, 1.2 * pairs * tally.seconds / len(tally.pairs)))
            return f"about {pairs} pairs would settle it (--max-pairs {pairs} --budget {budget}), or a quieter machine"
        return "the ratio lies at the threshold, so more pairs will not help; a different --threshold would settle it"

    def _result(self, tally: _Tally) -> Result:
        name, unit, floor = tally.case.name, tally.case.info.unit, tally.case.floor
        if tally.troubled:
            last = tally.pairs[-1]
            reasons = tuple(_on_sides(self._names, [reading.reason for reading in last]))
            failed = any(reading.status == "failed" for reading in last)
            return Result(name, "failed" if failed else "skipped", unit, notes=reasons)
        base, head = (
            median(median(reading.samples) for reading in side) for side in zip(*tally.pairs, strict=True)
        )
        estimate = trimmed_estimate(tally.log_ratios)
        low, high = estimate.interval()
        notes = list(tally.notes)
        if floor and min(base, head) < floor:
            notes.append(f"less than {format_value(floor, unit)} counts as {format_value(floor, unit)}")
        if tally.verdict == "unsure":
            notes.append(self._what_would_settle(tally))
        if not -700 < low <= high < 700:
            return Result(name, tally.verdict, unit, None, None, base, head, len(tally.pairs), tuple(notes))
        ratio, interval = math.exp(estimate.centre), (math.exp(low), math.exp(high))
        return Result(name, tally.verdict, unit, ratio, interval, base, head, len(tally.pairs), tuple(notes))

    def results(self) -> list[Result]:
        """For every benchmark measured so far."""
        return [self._result(tally) for tally in self._tallies.values() if tally.pairs]

    def rounds(self) -> dict[str, list[list[Reading]]]:
        return {name: tally.pairs for name, tally in self._tallies.items() if tally.pairs}
