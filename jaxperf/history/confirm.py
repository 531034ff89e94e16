"""Spends a run's further pairs where its curves are least sure. Only a paired verdict makes a step."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import fmean

from jaxperf.deadline import or_leave_open
from jaxperf.errors import BuildError
from jaxperf.history.curve import JUMP, Curve
from jaxperf.history.status import possible_fixes
from jaxperf.history.sweep import Sweep
from jaxperf.measure.stopping import PAIRS_FOR_ALL, FixedRounds, UntilVerdict
from jaxperf.progress import log
from jaxperf.suites.case import Case

ALWAYS = 1.5
_FURTHER_ROUNDS = FixedRounds(3)

Ends = tuple[str, str]


@dataclass(frozen=True)
class Doubt:
    case: Case
    points: Ends
    size: float
    is_jump: bool
    """Whether its points are neighbours."""

    @property
    def key(self) -> tuple[str, Ends]:
        return self.case.name, self.points


def _doubts(curve: Curve, threshold: float) -> Iterator[tuple[Ends, float]]:
    """The comparisons that the curve calls for, each with the log of the size at stake."""
    unpooled = curve.unpooled()
    for ends in pairwise(curve.measured):
        seen, likely = abs(unpooled.worsening(*ends)), abs(curve.worsening(*ends))
        # Pooling hides no jump from a check. It only puts those last that noise explains.
        if max(seen, likely + curve.reach(*ends)) > math.log(threshold):
            yield ends, seen if seen >= math.log(ALWAYS) else likely
        before, after = (curve.excess.get(name) for name in ends)
        if before is not None and after is not None and abs(after - before) > math.log(threshold) / 2:
            yield ends, abs(after - before + unpooled.worsening(*ends))
    # What became of a regression is a comparison with the point before it. Counts need none.
    for step in (step for step in curve.steps if step.slower and curve.levels):
        fixes = (fix for fix in possible_fixes(curve, step) if (step.before, fix) not in curve.checks)
        later = step.fixed_in or next(fixes, curve.measured[-1])
        yield (step.before, later), curve.worsening(step.before, step.after)
    if creep := curve.creep:
        yield (creep.before, creep.after), abs(math.log(creep.ratio))


def doubts_about(curves: dict[str, Curve], cases: list[Case], stop: UntilVerdict) -> Iterator[Doubt]:
    for case, curve in ((case, curves[case.name]) for case in cases if case.name in curves):
        checks, jumps = curve.checks, set(pairwise(curve.measured))
        for points, size in dict(sorted(_doubts(curve, stop.threshold), key=lambda doubt: doubt[1])).items():
            # More pairs than an earlier run allowed may settle what it left unsure.
            check = checks.get(points)
            if not check or (check.verdict == "unsure" and check.pairs < (stop.max_pairs or PAIRS_FOR_ALL)):
                yield Doubt(case, points, size, points in jumps)


def _batches(doubts: list[Doubt]) -> dict[Ends, list[Case]]:
    """The most urgent doubts, by their two points, as those share their workers. Most at stake comes first."""
    large = [doubt for doubt in doubts if doubt.size >= math.log(JUMP)]
    # A new step can change what is to be asked about a regression's fate.
    urgent = [doubt for doubt in large if doubt.is_jump] or large or doubts
    batches = defaultdict(list)
    for doubt in urgent:
        batches[doubt.points].append(doubt)
    by_stake = sorted(batches.items(), key=lambda batch: -sum(doubt.size for doubt in batch[1]))
    return {points: [doubt.case for doubt in asked] for points, asked in by_stake}


@dataclass
class _Confirmer:
    sweep: Sweep
    spent: float = 0.0

    @property
    def _curves(self) -> dict[str, Curve]:
        return self.sweep.curves(self.sweep.series())

    @property
    def _has_budget(self) -> bool:
        return self.spent < self.sweep.plan.confirm_budget

    def _run(
        self,
        batches: dict[Ends, list[Case]],
        stop: FixedRounds | UntilVerdict,
        free: Container[tuple[str, Ends]] = (),
    ) -> list[Ends]:
        """Measure the batches in order, and return the pairs of points that the budget allowed."""
        sweep, executor = self.sweep, self.sweep.executor
        work = [(points, sorted(cases, key=sweep.cases.index)) for points, cases in batches.items()]
        for index, (points, cases) in enumerate(work):
            charged = fmean((case.name, points) not in free for case in cases)
            if charged and not self._has_budget:
                return list(batches)[:index]
            log.info(f"Comparing {' and '.join(points)} on {len(cases)} benchmark{'s' * (len(cases) > 1)}")
            executor.anticipate(
                [sweep.trial(*coming, stop) for coming in work[index : index + executor.width]]
            )
            started = executor.clock()
            try:
                sweep.run(points, cases, stop)
            except BuildError as error:
                log.warning(f"Cannot confirm the jumps from {' to '.join(points)}. {error}")
                sweep.problems.append(str(error))
            self.spent += charged * (executor.clock() - started)
        return list(batches)

    def ask(self, asked: set[tuple[str, Ends]]) -> int:
        """Each answer moves the curve, and can raise new doubts. Returns how many the budget left."""
        stop = UntilVerdict.of(self.sweep.executor.options)
        names = set(self.sweep.axis.names)
        while doubts := [
            doubt
            for doubt in doubts_about(self._curves, self.sweep.cases, stop)
            if doubt.key not in asked and set(doubt.points) & names
        ]:
            free = [doubt for doubt in doubts if doubt.size >= math.log(ALWAYS)]
            if not (batches := _batches(doubts if self._has_budget else free)):
                return len(doubts)
            jumps = f"{len(doubts)} jump{'s' * (len(doubts) > 1)}"
            with or_leave_open(self.sweep.open, f"the confirmation of {jumps}"):
                done = self._run(batches, stop, {doubt.key for doubt in free})
                asked.update((case.name, points) for points in done for case in batches[points])
            if self.sweep.open:
                break
        return 0

    def firm_up(self) -> None:
        """Measure the uncertain points beside the reference again, the release with most of them first."""
        curves, reference, names = self._curves, self.sweep.reference, set(self.sweep.axis.names)
        beside = cache(self.sweep.beside)
        uncertain: dict[Ends, list[Case]] = defaultdict(list)
        for case in (case for case in self.sweep.cases if case.name in curves):
            for name, point in curves[case.name].points.items():
                if point.is_uncertain and name != reference and name in names:
                    uncertain[beside(name), name].append(case)
        ranked = sorted(uncertain.items(), key=lambda item: -len(item[1]))
        with or_leave_open(self.sweep.open, "further rounds for the uncertain points"):
            self._run(dict(ranked), _FURTHER_ROUNDS)


def confirm_jumps(sweep: Sweep) -> int:
    """Settle what the sweep's points leave in doubt. Returns how many doubts the budget left."""
    if len(sweep.axis.names) == 1:
        return 0  # One release is a question about its studies, and should not cost a confirmation.
    confirmer, asked = _Confirmer(sweep), set[tuple[str, Ends]]()
    left = confirmer.ask(asked)
    while not sweep.open and sweep.look_closer():
        left = confirmer.ask(asked)
    if left or sweep.open:
        return left
    confirmer.firm_up()
    return 0 if sweep.open else confirmer.ask(asked)
