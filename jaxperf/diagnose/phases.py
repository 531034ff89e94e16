"""The phases of a benchmark as benchmarks of their own, and which of them moved."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.probe.protocol import Address
from jaxperf.records.model import BenchmarkInfo, Result
from jaxperf.suites.case import Case

STAGES = ("trace", "lower", "compile")
_AGAIN = tuple(f"{stage} again" for stage in STAGES)
PHASES = ("import", *STAGES, "memory", "dispatch", "execute", *_AGAIN, "recompilations")
UNDER_JIT = ("jit trace", "jit run")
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


def worth_showing(phases: Sequence[Result]) -> list[Result]:
    """Without the rows on recompiling, where neither side does any."""
    return [p for p in phases if p.name not in (*_AGAIN, "recompilations") or p.base or p.head]
