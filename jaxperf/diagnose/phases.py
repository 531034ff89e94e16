"""The phases of a benchmark as benchmarks of their own, and which of them moved."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.measure.suite import Case
from jaxperf.records.model import Result

STAGES = ("trace", "lower", "compile")
_AGAIN = tuple(f"{stage} again" for stage in STAGES)
PHASES = ("import", *STAGES, "memory", "dispatch", "execute", *_AGAIN, "recompilations")
UNDER_JIT = ("jit trace", "jit run")
_UNITS = {"memory": "bytes", "recompilations": "count"}


def phase_cases(case: Case, phases: Sequence[str], steady_seconds: float) -> list[Case]:
    """A phase under a fiftieth of a call is mostly measuring error, and cannot explain anything."""
    floors = dict.fromkeys(("import", *STAGES), 1e-3)
    floors |= dict.fromkeys(("dispatch", "execute", *_AGAIN), steady_seconds / 50)
    return [
        replace(
            case,
            info=replace(case.info, function=phase, params=(), unit=_UNITS.get(phase, "seconds")),
            address=case.address | {"phase": phase},
            group="phases",
            once=True,
            timeout=5 * case.timeout,
            floor=floors.get(phase),
        )
        for phase in phases
    ]


def candidates(case: Case) -> Sequence[str]:
    """The phases that the benchmark's own number is made of."""
    if case.info.unit == "bytes":
        return ("memory",)
    by_measure = {
        "first_call": (*STAGES, "dispatch", "execute"),
        "import": ("import",),
        "compilation": STAGES,
        "remaining": ("dispatch", "execute"),
    }
    if ".timeraw_" in f".{case.info.function}":
        return ("import", *STAGES, "dispatch", "execute")
    return by_measure.get(case.address.get("measure", ""), ("dispatch", "execute", *_AGAIN))


def moved_most(case: Case, change: Result, phases: Sequence[Result]) -> str | None:
    """Of the phases that changed the way the benchmark did, the one that gained or lost most."""
    moved = [
        p for p in phases if p.name in candidates(case) and change.changed and p.verdict == change.verdict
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
