"""The phases of a benchmark as benchmarks of their own, and which of them moved."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.deadline import OutOfTime
from jaxperf.judge.rule import PAIRS_FOR_CHANGE
from jaxperf.measure.trial import Trial
from jaxperf.probe.protocol import Address
from jaxperf.records.model import BenchmarkInfo, Result
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec

STAGES = ("trace", "lower", "compile")
_AGAIN = tuple(f"{stage} again" for stage in STAGES)
PHASES = ("import", *STAGES, "memory", "dispatch", "execute", *_AGAIN, "recompilations")
UNDER_JIT = ("jit trace", "jit run")
_PAIRS_FOR_A_CLOSER_LOOK = 16
_UNITS = {"memory": "bytes", "recompilations": "count"}


def phase_cases(case: Case, change: Result, phases: Sequence[str]) -> tuple[Case, ...]:
    """A phase under a fiftieth of a call is mostly measuring error, and cannot explain anything."""
    call = min(change.base or 0, change.head or 0) if change.unit == "seconds" else 0
    floors = dict.fromkeys(("import", *STAGES), 1e-3) | dict.fromkeys(
        ("dispatch", "execute", *_AGAIN), call / 50
    )
    shared: Address = {**case.address, "purpose": "phase", "phases": list(phases)}
    if change.basis == "mean":
        shared["mean_of"] = min(change.calls, 1000)
    return tuple(
        replace(
            case,
            info=BenchmarkInfo(phase, _UNITS.get(phase, "seconds"), case.key, floor=floors.get(phase)),
            address={**shared, "phase": phase},
            group="phases",
            timeout=5 * case.timeout,
            growth_over=0,
        )
        for phase in phases
    )


def is_first_call(case: Case, change: Result) -> bool:
    """Whether the benchmark times a call that has to trace and compile."""
    return change.basis == "single" and case.info.type == "time" and "compile" in candidates(case, change)


def candidates(case: Case, change: Result) -> Sequence[str]:
    """The phases that the benchmark's own number is made of."""
    if case.info.unit == "bytes":
        return ("memory",)
    is_single_call = change.basis == "single" and case.info.type == "time"
    return case.phases or (
        (*STAGES, "dispatch", "execute") if is_single_call else ("dispatch", "execute", *_AGAIN)
    )


def moved_most(case: Case, change: Result, phases: Sequence[Result]) -> str | None:
    """Of the phases that changed the way the benchmark did, the one that gained or lost most."""
    moved = [
        p
        for p in phases
        if p.name in candidates(case, change) and change.changed and p.verdict == change.verdict
    ]
    most = max(moved, key=lambda phase: abs((phase.head or 0) - (phase.base or 0)), default=None)
    if not most:
        return None
    share = abs((most.head or 0) - (most.base or 0)) / (abs((change.head or 0) - (change.base or 0)) or 1)
    # A small phase can be the only one with a clear verdict, and still not be the reason.
    return most.name.removesuffix(" again") if share > 0.25 or change.unit != "seconds" else None


def measured(
    inquiry: Inquiry,
    specs: tuple[Spec, Spec],
    change: Result,
    names: Sequence[str],
    pairs: int = PAIRS_FOR_CHANGE,
) -> list[Result]:
    cases = phase_cases(inquiry.case, change, names)
    report = inquiry.executor.run(
        Trial(specs, cases, replace(inquiry.stop, max_pairs=pairs, watch=0, pause=None))
    )
    if report.unfinished:
        raise OutOfTime
    # The last note of an unsure row says how to settle it, which a minor phase does not need.
    return [replace(r, notes=r.notes[:-1]) if r.verdict == "unsure" else r for r in report.record.results]


def split(inquiry: Inquiry, specs: tuple[Spec, Spec], change: Result, names: Sequence[str]) -> list[Result]:
    """Only the phase that moved needs a verdict, and the minor ones would use up every pair."""
    found = measured(inquiry, specs, change, names)
    if moved_most(inquiry.case, change, found):
        return found
    pairs = inquiry.stop.max_pairs or _PAIRS_FOR_A_CLOSER_LOOK
    closer = measured(inquiry, specs, change, candidates(inquiry.case, change), pairs)
    return list({result.name: result for result in (*found, *closer)}.values())


def phase_of(inquiry: Inquiry, specs: tuple[Spec, Spec], change: Result) -> str | None:
    return moved_most(inquiry.case, change, split(inquiry, specs, change, candidates(inquiry.case, change)))


def worth_showing(phases: Sequence[Result]) -> list[Result]:
    """The phases to report. Rows on recompiling are left out where neither side recompiles."""
    return [p for p in phases if p.name not in (*_AGAIN, "recompilations") or p.base or p.head]
