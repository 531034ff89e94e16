"""`bisect`: the steps between two targets, placed on the finest axis that there is, with their causes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from jaxperf.deadline import or_leave_open
from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.judge.rule import allowed_after_fix
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.progress import log
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.axes import axis_between
from jaxperf.search.axes.axis import Axis
from jaxperf.search.bisection import Attempt, Finding, Search
from jaxperf.search.culprit import Culprit
from jaxperf.search.inquiry import Inquiry
from jaxperf.search.symptoms import Kind, Symptom
from jaxperf.suites.case import Case
from jaxperf.targets.reader import SpecReader


@dataclass(frozen=True)
class PlacedStep:
    name: str
    package: str | None
    """The distribution whose versions or commits `before` and `after` are. Several are joined by commas."""
    before: str
    after: str
    exact: bool
    result: Result
    bridged: bool
    culprit: Culprit = field(default_factory=Culprit)
    fixed_in: str | None = None
    stepped_round: tuple[str, ...] = ()
    kind: Kind = "time"

    @property
    def verdict(self) -> str:
        if not self.result.changed:
            return self.result.verdict
        if self.kind == "failure":
            return "failed" if self.result.verdict == "slower" else "fixed"
        return "differs" if self.kind == "output" else self.result.verdict


@dataclass
class Bisection:
    good: TargetInfo
    bad: TargetInfo
    ends: list[Result] = field(default_factory=list)
    steps: list[PlacedStep] = field(default_factory=list)
    undecided: list[PlacedStep] = field(default_factory=list)
    """Ranges in which a change was neither confirmed nor ruled out."""
    open: list[str] = field(default_factory=list)
    """What the time limit left undone."""


def _with_fixes(steps: list[PlacedStep]) -> list[PlacedStep]:
    """A regression is fixed by the step that takes the running total back to about where it was."""
    marked = []
    for index, step in enumerate(steps):
        total, fixed_in = step.result.worsening, None
        allowed = math.log(allowed_after_fix(step.result.ratio and math.exp(total)))
        for later in (s for s in steps[index + 1 :] if s.package == step.package) if total > 0 else ():
            total += later.result.worsening  # For a failure that ends this is nan, which counts as fixed.
            if not total > allowed:
                fixed_in = later.after
                break
        marked.append(replace(step, fixed_in=fixed_in))
    return marked


def culprit_of(axis: Axis, inquiry: Inquiry, found: Finding) -> Culprit:
    try:
        return axis.culprit(inquiry, found)
    except UnreachableError:
        raise
    except JaxperfError as error:  # The step is still an answer.
        return Culprit(None, str(error))


@dataclass
class _Bisector:
    """Follows one benchmark's changes down through the axes."""

    inquiry: Inquiry
    outcome: Bisection
    on_step: Callable[[PlacedStep], None]

    def search(self, axis: Axis) -> Search:
        def show(low: int, high: int) -> None:
            ends = f"{axis.specs[low].label} and {axis.specs[high].label}"
            log.info(
                f"{self.inquiry.case.name}: between {ends}, {high - low} candidate{'s' * (high - low > 1)} left"
            )

        search = self.inquiry.search(
            axis.specs, show, lambda found: self.on_step(self._step(axis, search, found))
        )
        return search

    def _step(self, axis: Axis, search: Search, found: Finding) -> PlacedStep:
        skipped = tuple(
            axis.names[point] for point in sorted(search.unable) if found.before < point < found.after
        )
        targets = (self.outcome.good, self.outcome.bad)
        if found.result.verdict != "failed":  # An end of a failed range may be impossible to build.
            with or_leave_open([]):
                targets = self.inquiry.targets(axis.specs[found.before], axis.specs[found.after])
        names = axis.names[found.before], axis.names[found.after]
        bridged, package = any(side.bridged for side in targets), axis.info.package or None
        case, symptom = self.inquiry.case, self.inquiry.symptom
        kind: Kind = symptom.kind if symptom else "memory" if case.info.unit == "bytes" else "time"
        return PlacedStep(
            case.name, package, *names, found.exact, found.result, bridged, stepped_round=skipped, kind=kind
        )

    def _words(self, axis: Axis, found: Finding, what: str) -> str:
        ends = f"{axis.specs[found.before].label} and {axis.specs[found.after].label}"
        return f"{self.inquiry.case.name}: {what} between {ends}"

    def _refined(self, axis: Axis, search: Search, found: Finding) -> list[PlacedStep]:
        step = self._step(axis, search, found)
        finer = None
        with or_leave_open(self.outcome.open, self._words(axis, found, "the cause of the step")):
            if not (finer := axis.finer(self.inquiry, found)):
                step = replace(step, culprit=culprit_of(axis, self.inquiry, found))
        if not finer:
            return [step]
        closer, whole = self.search(finer), Finding(0, len(finer.specs) - 1, found.result)
        return self.steps(finer, closer, (not whole.exact and closer.narrow(whole)) or [whole])

    def steps(self, axis: Axis, search: Search, findings: Sequence[Finding]) -> list[PlacedStep]:
        self.outcome.undecided += [self._step(axis, search, found) for found in search.undecided]
        for found in search.unsearched:
            seen = f"the change ({found.result.verdict})" if found.result.changed else "any change"
            self.outcome.open.append(self._words(axis, found, f"where {seen} lies"))
        ordered = sorted(findings, key=lambda found: (found.after, -found.before))
        return [step for found in ordered for step in self._refined(axis, search, found)]


def _axis(reader: SpecReader, good: str, bad: str) -> Axis:
    old, new = reader.specs(good, bad)
    axis = axis_between(old, new, reader) if old.key != new.key else None
    if axis and len(axis.specs) > 1:
        return axis
    if axis or old.key == new.key:
        raise JaxperfError(
            f"{good} and {bad} are the same, so the range is empty. Give an older one and a newer one."
        )
    raise JaxperfError(
        "bisect searches between two releases or commits of one package, or between two environments given as "
        "python:PATH. Use `jaxperf compare` for other targets."
    )


def _symptoms(report: Report, follow: str) -> list[tuple[Case, Symptom]]:
    """The rows of one program share its crash and its results, so each of those is searched for once."""
    found: dict[tuple[str, Symptom], Case] = {}
    rows = zip(report.cases, report.record.results, strict=True)
    for case, result in sorted(rows, key=lambda row: not row[0].one_run):
        if symptom := Symptom.shown_by(result, report.record.rounds.get(case.name, ())):
            is_shared = case.one_run or case.depth
            found.setdefault((case.address["file"] if is_shared else case.name, symptom), case)
    with_programs = (case for case in report.cases if report.programs_of(case.name, 0))
    followed = [(case, Symptom("program", words=follow)) for case in with_programs]
    return [*((case, symptom) for (_, symptom), case in found.items()), *followed]


def _inquiries(executor: Executor, report: Report, stop: UntilVerdict) -> Iterator[tuple[Inquiry, Result]]:
    """Yield the search for each row, and its verdict on the ends. The largest slowdown comes first."""
    rows = list(zip(report.cases, report.record.results, strict=True))
    waiting = {case.name: stop.after(result) for case, result in rows if result.changed and case.one_run}
    for case, result in sorted(rows, key=lambda row: (row[1].verdict != "slower", -abs(row[1].worsening))):
        own = waiting.get(case.name)
        rows_of_its_run = [
            one for one in report.cases if own and one.group == case.group and waiting.get(one.name) == own
        ]
        yield Inquiry(executor, case, stop.after(result), rows_of_its_run=tuple(rows_of_its_run)), result
        waiting.pop(case.name, None)


def bisect(
    executor: Executor,
    good: str,
    bad: str,
    *,
    scan: bool = False,
    follow: str = "",
    on_step: Callable[[PlacedStep], None] = lambda step: None,
) -> Bisection:
    """Find each step between two targets. With `scan`, also those that a later step undoes.

    With --compile-for, `follow` names a change in the compiled program, which is then all that is looked for.
    `on_step` hears of each step when it is confirmed, before its cause is looked for.
    """
    with executor.command("bisect", good, bad, scan, follow, revisits=True):
        axis = _axis(SpecReader(executor.options), good, bad)
        ends, last = (axis.specs[0], axis.specs[-1]), len(axis.specs) - 1
        stop = UntilVerdict.of(executor.options)
        survey = executor.survey(ends)
        outcome = Bisection(survey.targets[0], survey.targets[1], survey.listing.failures())
        # All at once, so that the benchmarks share their workers.
        report = executor.run(Trial(ends, tuple(survey.listing.cases), stop))
        for case, symptom in _symptoms(report, follow):
            together = report.cases if scan and symptom.kind == "program" and not follow else ()
            bisector = _Bisector(
                Inquiry(executor, case, stop, together).looking_for(symptom), outcome, on_step
            )
            search = bisector.search(axis)
            with or_leave_open(outcome.open, f"{case.name}: where its {symptom.kind} changes"):
                findings = search.scan(last) if scan else search.bisect(last)[1]
                outcome.steps += _with_fixes(bisector.steps(axis, search, findings))
        if follow:
            outcome.ends += report.record.results
        for inquiry, result in () if follow else _inquiries(executor, report, stop):
            asked = Inquiry(executor, inquiry.case, stop, report.cases) if scan else inquiry
            bisector = _Bisector(asked, outcome, on_step)
            search = bisector.search(axis)
            # A second opinion goes into the table, so it shares the error rate with the other rows.
            again = partial(
                replace(inquiry, among=report.record.among).compare, *ends, Attempt.SECOND_OPINION
            )
            result, findings = (result, search.scan(last)) if scan else search.bisect(last, result, again)
            outcome.ends.append(result)
            outcome.steps += _with_fixes(bisector.steps(axis, search, findings))
    return outcome
