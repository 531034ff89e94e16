"""`run --explain`: takes apart each regression of a history that has no diagnosis, and stores what it finds."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.deadline import OutOfTime, or_leave_open
from jaxperf.errors import BuildError
from jaxperf.explain.change import Explanation, explain_change
from jaxperf.history.curve import Step
from jaxperf.history.following import FollowUp, lasting_through
from jaxperf.history.sweep import Sweep
from jaxperf.measure.stopping import PAIRS_FOR_ALL, UntilVerdict
from jaxperf.progress import log
from jaxperf.records import diagnoses, store
from jaxperf.records.diagnoses import Diagnosis
from jaxperf.records.model import Result
from jaxperf.redact import public
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.case import Case
from jaxperf.units import format_ratio


def _why_no_phase(change: Result, phases: Sequence[Result]) -> str:
    if change.verdict != "slower":
        return (
            f"It has no phase, as it was {format_ratio(change.ratio)} ({change.verdict}) when measured again."
        )
    if change.basis == "bound":
        return "It has no phase, as one side does not finish."
    if change.unit not in ("seconds", "bytes"):
        return "It has no phase, as it is a count and not a time."
    return (
        "No single phase accounts for it."
        if any(p.pairs for p in phases)
        else "Its phases could not be measured."
    )


def _diagnosis(sweep: Sweep, case: Case, step: Step, found: Explanation) -> Diagnosis:
    culprit, dependencies = found.culprit, found.dependencies
    cause = culprit.cause if culprit else None
    details = [] if found.phase else [_why_no_phase(found.result, found.phases)]
    if dependencies and dependencies.finding != "identical":
        cause = cause or ("dependency" if dependencies.finding == "cause" else None)
        details.append(dependencies.detail)
    details += filter(None, (culprit.subject, culprit.detail)) if culprit else ()
    return Diagnosis(
        sweep.key,
        case.name,
        case.info.version,
        step.before,
        step.after,
        store.now(),
        found.machine,
        found.phase,
        cause,
        culprit.commit if culprit else None,
        public(" ".join(details)),
        tuple(found.workarounds),
        culprit.xla_range if culprit else None,
    )


def _diagnose(sweep: Sweep, inquiry: Inquiry, step: Step) -> Diagnosis:
    base, head = sweep.axis.points((step.before, step.after), sweep.reference)
    found = explain_change(inquiry, sweep.axis.reader, (base, head))
    if found.open:
        raise OutOfTime
    diagnoses.save(diagnosis := _diagnosis(sweep, inquiry.case, step, found), sweep.results)
    return diagnosis


def diagnose_regressions(sweep: Sweep, least: float = 1.0) -> None:
    """The regressions into the sweep's points, of at least this ratio."""
    curves = sweep.curves(sweep.series())
    waiting = [
        (case, step)
        for name in sweep.axis.names
        for case in sweep.cases
        for step in (curves[case.name].steps if case.name in curves else ())
        if step.after == name and step.slower
        if not step.diagnosis or step.diagnosis.followed_to != lasting_through(curves[case.name], step)[-1]
        if not step.ratio or max(step.ratio, 1 / step.ratio) >= least
    ]
    stop = replace(UntilVerdict.of(sweep.executor.options), pause=PAIRS_FOR_ALL)
    for done, (case, step) in enumerate(waiting):
        log.info(f"Explaining {done + 1} of {len(waiting)}: {case.name} in {step.after}")
        inquiry = Inquiry(
            sweep.executor, case, stop if curves[case.name].is_of_means else replace(stop, watch=0)
        )
        with or_leave_open(sweep.open, f"the explanation of {len(waiting) - done} of the regressions"):
            try:
                found, machine = step.diagnosis, curves[case.name].machine
                # A diagnosis names one machine, so what other hardware found is not added to.
                if not found or (machine and not machine.is_like(found.machine)):
                    found = _diagnose(sweep, inquiry, step)
                followed = FollowUp(sweep, inquiry, curves[case.name], step).of(found)
                diagnoses.save(replace(followed, created=store.now()), sweep.results)
            except BuildError as error:
                log.warning(f"Cannot explain it. {error}")
                sweep.problems.append(str(error))
        if sweep.open:
            return
