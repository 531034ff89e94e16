"""Puts the jumps in a sweep's curves to a paired comparison. Only those that hold become steps."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from jaxperf.commands.sweep import Sweep
from jaxperf.deadline import OutOfTime
from jaxperf.errors import BuildError
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.progress import log
from jaxperf.records.history import Series, neighbours
from jaxperf.stats.intervals import log_ratio
from jaxperf.suites.case import Case

ALWAYS = 1.5
# Jumps between the same two points share their workers, so smaller ones are taken in bands.
_BANDS = (ALWAYS, 1.35, 1.0)
# Unless --max-pairs asks for more, a jump that is still unsure after this many is left as it is.
_PAIRS_FOR_A_JUMP = 16


@dataclass(frozen=True)
class Jump:
    case: Case
    points: tuple[str, str]
    size: float


def unchecked_jumps(series: Series, cases: list[Case], stop: UntilVerdict) -> Iterator[Jump]:
    """Jumps of at least twice the threshold: a sweep's few rounds cannot tell smaller ones from noise."""
    for case in cases:
        curve = series.curves.get(case.name)
        for before, after in neighbours(curve) if curve else ():
            floor = -math.inf if case.info.floor is None else case.info.floor
            size = abs(log_ratio(*(max(floor, point.value or 0) for point in (before, after))))
            points = (before.release, after.release)
            check = curve.checks.get(points) if curve else None
            # More pairs than an earlier run allowed may settle what it left unsure.
            is_open = not check or (
                check.verdict == "unsure" and check.pairs < (stop.max_pairs or _PAIRS_FOR_A_JUMP)
            )
            if is_open and size >= math.log(min(ALWAYS, stop.threshold**2)):
                yield Jump(case, points, size)


def _batches(jumps: list[Jump]) -> Iterator[tuple[float, tuple[str, str], list[Case]]]:
    """The largest first: each band, with two points and the cases that jump between them."""
    waiting = sorted(jumps, key=lambda jump: -jump.size)
    for band in _BANDS:
        batches = defaultdict(list)
        while waiting and waiting[0].size >= math.log(band):
            jump = waiting.pop(0)
            batches[jump.points].append(jump.case)
        yield from ((band, points, cases) for points, cases in batches.items())


def confirm_jumps(sweep: Sweep) -> int:
    """Confirm the jumps to and from the sweep's points. Returns how many the budget left unchecked."""
    series, names = sweep.series(), set(sweep.axis.names)
    if not series or len(names) == 1:
        return 0  # One release is a question about its studies, and should not cost a confirmation.
    # A point is a typical call, so its jumps are judged by typical calls too.
    stop = replace(UntilVerdict.of(sweep.executor.options), watch=0)
    jumps = [jump for jump in unchecked_jumps(series, sweep.cases, stop) if names & set(jump.points)]
    left, spent = len(jumps), 0.0
    batches = list(_batches(jumps))
    for index, (band, points, cases) in enumerate(batches):
        if band < ALWAYS and spent >= sweep.plan.confirm_budget:
            break
        log.info(f"Confirming {len(cases)} of {left} jumps left: {' to '.join(points)}")
        coming = batches[index : index + sweep.executor.width]
        sweep.executor.anticipate([sweep.trial(ends, some, stop) for _, ends, some in coming])
        started = sweep.executor.clock()
        try:
            sweep.run(points, sorted(cases, key=sweep.cases.index), stop)
        except OutOfTime:
            sweep.open.append(f"the confirmation of {left} jump{'s' * (left > 1)}")
            return 0
        except BuildError as error:
            log.warning(f"Cannot confirm the jumps from {' to '.join(points)}. {error}")
            sweep.problems.append(str(error))
        spent += sweep.executor.clock() - started if band < ALWAYS else 0
        left -= len(cases)
    return left
