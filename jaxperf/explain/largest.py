"""Finds the row whose slowdown matters most, and measures the others only as far as that takes."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from jaxperf.deadline import OutOfTime
from jaxperf.errors import JaxperfError
from jaxperf.explain.lines import LEAST_SHARE
from jaxperf.explain.slowest import narrowest
from jaxperf.measure.executor import Executor, Survey
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.records.model import Result
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec


def _is_dwarfed_by_the_start(case: Case, added: Mapping[str, float], cases: Sequence[Case]) -> bool:
    """A function that is called only a few times can get far slower, and add next to nothing to its program."""
    if case.kind != "jitted" or case.watched_by:
        return False
    own = (one for one in cases if one.address["file"] == case.address["file"] and one.info.unit == "seconds")
    paid_once = [added.get(one.name, 0.0) for one in own if one.is_cold and not one.is_whole_run]
    return case.repeats * added[case.name] < LEAST_SHARE * max(paid_once, default=0.0)


def _passed_over(results: Sequence[Result], cases: Sequence[Case]) -> set[str]:
    """The parts of a program's own work hold one another, so only the one that explains most of it competes."""
    slower = {result.name: result.difference for result in results if result.verdict == "slower"}
    parts = [case for case in cases if case.name in slower and case.repeats]
    chosen = narrowest([(part, slower[part.name]) for part in parts])
    if chosen and _is_dwarfed_by_the_start(chosen, slower, cases):
        chosen = None
    return {case.name for case in parts if case is not chosen}


def _weight(result: Result) -> float:
    """Whoever asks why a program got slower wants to hear of its time, unless its memory has grown far more."""
    return 0.5 if result.unit == "bytes" else 1.0


def _most_changed(results: Sequence[Result], cases: Sequence[Case]) -> Result:
    passed_over = _passed_over(results, cases)
    ranked = sorted(
        results,
        key=lambda r: (
            r.verdict == "slower",
            r.name not in passed_over,
            r.changed,
            bool(r.pairs),
            _weight(r) * abs(r.worsening),
        ),
    )
    if not ranked or not ranked[-1].pairs:
        causes = "; ".join(f"{result.name}: {' '.join(result.notes)}" for result in results[:3])
        raise JaxperfError(f"There is nothing to explain, as no benchmark ran on both sides. {causes}")
    return ranked[-1]


def _worth_a_pair(report: Report, spent: Container[str], threshold: float) -> list[Result]:
    """Return the row that seems to have slowed most, until it has its verdict. Then those that may yet overtake it."""
    results = report.record.results
    still_open = [result for result in results if result.verdict == "unsure" and result.name not in spent]
    # An estimate this far beyond the threshold is seldom noise.
    likely = [result for result in still_open if result.worsening > 2 * math.log(threshold)]
    expected = [replace(result, verdict="slower") if result in likely else result for result in results]
    if not any(result.verdict == "slower" for result in expected):
        return still_open
    leader, passed_over = _most_changed(expected, report.cases), _passed_over(expected, report.cases)
    files = {case.name: case.address["file"] for case in report.cases if case.one_run or case.depth}

    def may_overtake(rival: Result) -> bool:
        """The rows of one program mostly share their cause, so one of those must already seem larger."""
        is_of_its_program = files.get(rival.name, rival.name) == files.get(leader.name)
        size = rival.worsening if is_of_its_program else rival.worsening_range[1]
        return _weight(rival) * size > _weight(leader) * leader.worsening

    return [result for result in likely if result.name == leader.name] or [
        rival for rival in still_open if rival.name not in passed_over and may_overtake(rival)
    ]


def _until_the_largest_is_known(executor: Executor, trial: Trial, stop: UntilVerdict) -> Report:
    """Measure until the largest slowdown is known. Rows that cannot overtake it may stay `unsure`."""

    def up_to(pairs: int, cases: Sequence[Case] = trial.cases) -> Report:
        return executor.run(
            replace(trial, cases=tuple(cases), stop=replace(stop, pause=pairs), among=trial.rows)
        )

    report, spent = up_to(1), set[str]()
    while not report.unfinished and (wanted := _worth_a_pair(report, spent, stop.threshold)):
        pairs = min(result.pairs for result in wanted)
        names = {result.name for result in wanted if result.pairs == pairs}
        # The other rows of a run come with it at almost no cost.
        runs = {case.group for case in report.cases if case.name in names and case.one_run}
        cases = [case for case in report.cases if case.name in names or (case.one_run and case.group in runs)]
        unfinished = up_to(pairs + 1, cases).unfinished
        # This measures nothing, and judges all rows together.
        report = replace(up_to(1), unfinished=unfinished)
        spent |= {one.name for one in report.record.results if one.name in names and one.pairs == pairs}
    return report


def unconfirmed(results: Sequence[Result], cases: Sequence[Case], threshold: float) -> list[Result]:
    """Return the rows that seem slower than any confirmed one and have no verdict, the largest first.

    A row that only holds a confirmed one, as a step holds its function, was left without a verdict on purpose.
    """
    bar = max([math.log(threshold), *(result.worsening for result in results if result.verdict == "slower")])
    seeming = [result for result in results if result.verdict == "unsure" and result.worsening > bar]
    if any(result.verdict == "slower" for result in results):
        expected = [replace(result, verdict="slower") if result in seeming else result for result in results]
        passed_over = _passed_over(expected, cases)
        seeming = [result for result in seeming if result.name not in passed_over]
    return sorted(seeming, key=lambda result: -result.worsening)


def largest_change(
    executor: Executor, specs: tuple[Spec, Spec], survey: Survey
) -> tuple[Report, Result, Case]:
    """The verdicts on the chosen benchmarks, and the one that changed most."""
    listing, stop = survey.listing, UntilVerdict.of(executor.options)
    report = _until_the_largest_is_known(executor, Trial(specs, tuple(listing.cases), stop), stop)
    if report.unfinished and not report.record.rounds:
        raise OutOfTime
    results = (*report.record.results, *listing.failures())
    change = _most_changed(results, report.cases)
    if change.verdict != "slower":  # A slowdown that may be real matters more than anything else.
        change = next(iter(unconfirmed(results, report.cases, stop.threshold)), change)
    case = next(case for case in report.cases if case.name == change.name)
    return replace(report, record=replace(report.record, results=results)), change, case
