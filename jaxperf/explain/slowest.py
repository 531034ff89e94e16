"""Chooses the benchmark to work on, where a command has one target and no change to go by."""

from statistics import median

from jaxperf.errors import JaxperfError
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import FixedRounds
from jaxperf.measure.trial import Trial
from jaxperf.progress import log
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec


def slowest_time(executor: Executor, spec: Spec) -> tuple[Case, float, bool]:
    """The slowest of the chosen times, its seconds, and whether a process gives only one sample of it.

    Repeated calls come before first calls, and a program's own work before its import.
    """
    listing = executor.survey([spec]).listing
    times = [case for case in listing.cases if case.info.unit == "seconds"]
    report = executor.run(Trial((spec,), tuple(times), FixedRounds(1))).finished()
    readings = {case.name: report.record.rounds[case.name][0][0] for case in times}
    if not (measured := [case for case in times if readings[case.name].samples]):
        causes = listing.broken | {name: reading.reason for name, reading in readings.items()}
        said = "; ".join(f"{name}: {cause}" for name, cause in list(causes.items())[:3])
        raise JaxperfError(f"No benchmark of a time ran on {spec.label}. {said or 'Choose one with -b.'}")

    def rank(case: Case) -> tuple[bool, bool, bool, float]:
        reading, phases = readings[case.name], case.phases or ["execute"]
        return not reading.once, "execute" in phases, "import" not in phases, median(reading.samples)

    chosen = max(measured, key=rank)
    if len(measured) > 1:
        log.info(f"Working on {chosen.name}; -b chooses another")
    return chosen, median(readings[chosen.name].samples), readings[chosen.name].once
