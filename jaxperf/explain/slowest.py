"""Chooses the benchmark to work on: the one that explains most of the time, or of a change."""

from collections.abc import Sequence
from statistics import median

from jaxperf.errors import JaxperfError
from jaxperf.measure.executor import Executor, Survey
from jaxperf.measure.stopping import FixedRounds
from jaxperf.measure.trial import Trial
from jaxperf.progress import log
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec

# In a short script much of a whole run's time is the start of JAX and one-off set-up, which no tuning reaches.
_WEIGHT_OF_A_WHOLE_RUN = 0.4


class Crashes(JaxperfError):
    def __init__(self, message: str, case: Case, reason: str) -> None:
        super().__init__(message)
        self.case, self.reason = case, reason


def narrowest(parts: Sequence[tuple[Case, float]]) -> Case | None:
    """Of a program's rows, each with its seconds, return the narrowest that holds half as much as any.

    So a function comes before the step that calls it, and that before the whole.
    """
    held = [(case, case.repeats * seconds) for case, seconds in parts if case.repeats]
    most = max((seconds for _, seconds in held), default=0.0)
    large = (one for one in held if 2 * one[1] >= most)
    return max(large, key=lambda one: (one[0].depth, one[1]), default=[None])[0]


def whole_program(survey: Survey) -> Case | None:
    """Return the row of a script's whole run, unless the user has chosen or timed a part of it."""
    cases = survey.listing.cases
    totals = [case for case in cases if case.kind == "total"]
    return (
        totals[0]
        if len(totals) == 1
        and all(case.one_run or case.depth for case in cases)
        and not any(case.kind == "statement" for case in cases)
        else None
    )


def slowest_time(executor: Executor, spec: Spec, survey: Survey) -> tuple[Case, float, bool]:
    """The slowest of the chosen times, its seconds, and whether a process gives only one sample of it.

    Repeated calls come before first calls, and a program's own work before its import.
    """
    listing = survey.listing
    report = executor.run(Trial((spec,), tuple(listing.cases), FixedRounds(1))).finished()
    readings = {case.name: report.record.rounds[case.name][0][0] for case in listing.cases}
    measured = [case for case in listing.cases if readings[case.name].samples and case.info.unit == "seconds"]
    failed = [case for case in listing.cases if readings[case.name].status == "failed"]
    if crashed := [case for case in failed if case.one_run or not measured]:
        reason = readings[crashed[0].name].reason
        raise Crashes(
            f"{crashed[0].name} fails on {spec.label}: {reason}. `tune` looks for a cure.", crashed[0], reason
        )
    if not measured:
        causes = listing.broken | {
            name: reading.reason for name, reading in readings.items() if reading.reason
        }
        said = "; ".join(f"{name}: {cause}" for name, cause in list(causes.items())[:3])
        raise JaxperfError(f"No benchmark of a time ran on {spec.label}. {said or 'Choose one with -b.'}")
    seconds = {case.name: median(readings[case.name].samples) for case in measured}
    weights = {case.name: 1.0 if case.depth else _WEIGHT_OF_A_WHOLE_RUN for case in measured}
    part = narrowest([(case, seconds[case.name] * weights[case.name]) for case in measured])

    def rank(case: Case) -> tuple[bool, ...]:
        phases = case.phases or ["execute"]
        is_timed_by_the_user = not readings[case.name].once and not case.repeats
        return is_timed_by_the_user, case is part, "execute" in phases, "import" not in phases

    chosen = max(measured, key=lambda case: (rank(case), seconds[case.name]))
    if len(measured) > 1:
        log.info(f"Working on {chosen.name}; -b chooses another")
    return chosen, seconds[chosen.name], readings[chosen.name].once
