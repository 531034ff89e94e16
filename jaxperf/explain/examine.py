"""`explain` with one target: where a benchmark's time goes."""

from dataclasses import dataclass, field
from statistics import median

from jaxperf.deadline import or_leave_open
from jaxperf.explain import phases
from jaxperf.explain.inspecting import ask
from jaxperf.explain.lines import Lines, find_lines, shown_path
from jaxperf.explain.slowest import slowest_time
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import FixedRounds
from jaxperf.measure.trial import Trial
from jaxperf.probe.protocol import Recompilation
from jaxperf.records.model import Result, TargetInfo
from jaxperf.suites.case import Case
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec

_ROUNDS = FixedRounds(3)
_WORTH_A_JIT = 2.0


@dataclass(frozen=True)
class Recompiled:
    file: str
    line: int
    source: str
    function: str
    each_call: float
    trigger: str


@dataclass
class Examination:
    name: str
    target: TargetInfo
    seconds: float
    phase: str | None = None
    phases: list[Result] = field(default_factory=list)
    """Each has only its `head`."""
    lines: Lines = field(default_factory=Lines)
    recompilations: list[Recompiled] = field(default_factory=list)
    under_jit: float | None = None
    """The time of a call if it were jitted whole, where that is much less."""
    jit_note: str = ""
    open: list[str] = field(default_factory=list)


def _phases(
    executor: Executor, spec: Spec, case: Case, timed: Result, names: tuple[str, ...]
) -> list[Result]:
    cases = phases.phase_cases(case, timed, names)
    report = executor.run(Trial((spec,), cases, _ROUNDS)).finished()
    results = []
    for one in cases:
        readings = [row[0] for row in report.record.rounds[one.name]]
        if trouble := next((reading for reading in readings if not reading.samples), None):
            results.append(Result(one.name, "skipped", one.info.unit, notes=(trouble.reason,)))
        else:
            results.append(
                Result(one.name, "same", one.info.unit, head=median(r.samples[0] for r in readings))
            )
    return results


def _recompiled(found: Recompilation) -> Recompiled:
    (file, line), types = found["at"]["path"][0], found["types"]
    trigger = (
        f"its arguments change shape or type: {types[0]}, then {types[1]}"
        if len(types) > 1
        else "its argument types stay the same, so the function or a static argument is new each time"
    )
    return Recompiled(
        shown_path(file), line, found["at"]["source"], found["function"], found["each_call"], trigger
    )


def _fill_in(found: Examination, executor: Executor, spec: Spec, case: Case, timed: Result) -> None:
    split = _phases(executor, spec, case, timed, phases.PHASES)
    found.phases = phases.worth_showing(case, split)
    parts = [phase for phase in split if phase.name in phases.candidates(case, timed) and phase.head]
    found.phase = max(parts, key=lambda phase: phase.head or 0).name.removesuffix(" again") if parts else None
    first_call = phases.is_first_call(case, timed)
    found.lines = find_lines(executor, [spec], case, found.phase, found.seconds, first_call)
    if timed.basis != "single":
        ((reply,),) = ask(executor, [spec], case, {"about": "recompilations"})
        found.recompilations = list(map(_recompiled, reply.get("recompilations", [])))
    if found.phase == "dispatch":
        _, jitted = _phases(executor, spec, case, timed, phases.UNDER_JIT)
        found.jit_note = " ".join(jitted.notes)
        found.under_jit = jitted.head if jitted.head and jitted.head * _WORTH_A_JIT < found.seconds else None


def examine(executor: Executor, target: str) -> Examination:
    with executor.command("explain", target, revisits=True):
        (spec,) = SpecReader(executor.options).specs(target)
        case, seconds, once = slowest_time(executor, spec)
        found = Examination(case.name, executor.targets([spec])[0], seconds)
        timed = Result(
            case.name, "same", "seconds", base=seconds, head=seconds, basis="single" if once else "typical"
        )
        with or_leave_open(found.open, "the rest of the explanation"):
            _fill_in(found, executor, spec, case, timed)
    return found
