"""Puts the jumps in a sweep's curves to a paired comparison. Only those that hold become steps."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from jaxperf.errors import BuildError
from jaxperf.measure.paired import Policy
from jaxperf.measure.suite import Case
from jaxperf.measure.sweep import Sweep
from jaxperf.progress import log
from jaxperf.records.history import Series, neighbours
from jaxperf.stats.intervals import log_ratio

ALWAYS = 1.5
# Jumps between the same two releases share their workers, so smaller ones are taken in bands.
_BANDS = (ALWAYS, 1.35, 1.0)


@dataclass(frozen=True)
class Jump:
    case: Case
    releases: tuple[str, str]
    size: float


def unchecked_jumps(series: Series, cases: list[Case], policy: Policy) -> Iterator[Jump]:
    """Jumps of at least twice the threshold: a sweep's few rounds cannot tell smaller ones from noise."""
    for case in cases:
        curve = series.curves.get(case.name)
        for before, after in neighbours(curve) if curve else ():
            floor = -math.inf if case.floor is None else case.floor
            size = abs(log_ratio(*(max(floor, point.value or 0) for point in (before, after))))
            releases = (before.release, after.release)
            check = curve.checks.get(releases) if curve else None
            # More pairs than an earlier run allowed may settle what it left unsure.
            is_open = not check or (check.verdict == "unsure" and check.pairs < policy.max_pairs)
            if is_open and size >= math.log(min(ALWAYS, policy.threshold**2)):
                yield Jump(case, releases, size)


def _confirm(sweep: Sweep, releases: tuple[str, str], cases: list[Case]) -> None:
    session = sweep.session
    try:
        with session.sides(*map(session.spec, releases)) as sides:
            paired = session.paired(sides, cases)
            try:
                paired.run()
            finally:  # Ctrl-C keeps the verdicts that were reached, and the next run settles the rest.
                if results := paired.results():
                    sweep.save(session.record("confirmation", sides, cases, paired.rounds(), results))
    except BuildError as error:
        log.warning(f"Cannot confirm the jumps from {' to '.join(releases)}. {error}")
        sweep.problems.append(str(error))


def confirm_jumps(sweep: Sweep, versions: set[str]) -> int:
    """Confirm the jumps to and from these releases. Returns how many the budget left unchecked."""
    series = sweep.series()
    if len(versions) == 1:
        return 0  # One release is a question about its studies, and should not cost a confirmation.
    found = unchecked_jumps(series, sweep.cases, sweep.session.policy) if series else ()
    waiting = sorted((jump for jump in found if versions & set(jump.releases)), key=lambda jump: -jump.size)
    left, spent = len(waiting), 0.0
    for band in _BANDS:
        batches = defaultdict(list)
        while waiting and waiting[0].size >= math.log(band):
            jump = waiting.pop(0)
            batches[jump.releases].append(jump.case)
        for releases, cases in batches.items():
            if band < ALWAYS and spent >= sweep.plan.confirm_budget:
                return left
            log.info(f"Confirming {len(cases)} of {left} jumps left: {' to '.join(releases)}")
            started = time.monotonic()
            _confirm(sweep, releases, sorted(cases, key=sweep.cases.index))
            spent += time.monotonic() - started if band < ALWAYS else 0
            left -= len(cases)
    return left
