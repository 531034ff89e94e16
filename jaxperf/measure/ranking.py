"""Ranks several programs by the row that matters most, each with a verdict against the fastest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from jaxperf.errors import JaxperfError
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import FixedRounds, UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.records.model import Result, TargetInfo
from jaxperf.suites.case import Case
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec


@dataclass(frozen=True)
class Ranking:
    name: str
    """Of the row by which they are ranked."""
    fastest: TargetInfo
    results: Sequence[Result]
    """Each other program against the fastest, under its own name. The nearest comes first."""


def _seemingly_fastest(executor: Executor, specs: Sequence[Spec], case: Case) -> Spec:
    (readings,) = (
        executor.run(Trial(tuple(specs), (case,), FixedRounds(1))).finished().record.rounds[case.name]
    )
    sign = -1 if case.info.higher_is_better else 1
    values = [sign * median(one.samples) if one.samples else math.inf for one in readings]
    return specs[values.index(min(values))]


def _against(executor: Executor, fastest: Spec, specs: Sequence[Spec], case: Case) -> list[Result]:
    stop, others = UntilVerdict.of(executor.options), [spec for spec in specs if spec is not fastest]
    reports = (executor.run(Trial((fastest, spec), (case,), stop, among=len(others))) for spec in others)
    results = (
        replace(report.record.results[0], name=spec.label)
        for report, spec in zip(reports, others, strict=True)
    )
    return sorted(results, key=lambda result: result.worsening if result.ratio else math.inf)


def rank(executor: Executor) -> Ranking:
    """The programs are those of the executor's options."""
    programs = list(dict.fromkeys(executor.options.programs))
    with executor.command("rank", revisits=True):
        specs = SpecReader(executor.options).specs(*programs)
        listing = executor.survey(specs).listing
        if not listing.cases:
            raise JaxperfError("; ".join(f"{name}: {cause}" for name, cause in listing.broken.items()))
        case = min(listing.cases, key=lambda case: math.inf if case.rank is None else case.rank)
        fastest = _seemingly_fastest(executor, specs, case)
        results = _against(executor, fastest, specs, case)
        if results and results[0].verdict == "faster":
            fastest = specs[programs.index(results[0].name)]
            results = _against(executor, fastest, specs, case)
        return Ranking(case.name, executor.targets([fastest])[0], results)
