"""Collects what is read from each side once: profiles, the compiler's texts and traces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxperf.diagnose import compiled_code
from jaxperf.files import write_atomically
from jaxperf.measure.suite import Case
from jaxperf.measure.worker import Side, ask_once
from jaxperf.progress import status
from jaxperf.redact import public

_SIDES = ("base", "head")
_FUNCTIONS_SHOWN = 12
_ABSENT = {"calls": 0.0, "seconds": 0.0}

Profile = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Growth:
    """One Python function in one call of the benchmark. Times include what it calls, and the profiler."""

    function: str
    calls: tuple[float, float]
    seconds: tuple[float, float]


@dataclass
class Evidence:
    python_calls: list[float] = field(default_factory=list)
    functions: list[Growth] = field(default_factory=list)
    counts: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    changed_lines: dict[str, int] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def grown_functions(base: Profile, head: Profile) -> list[Growth]:
    def by_name(profile: Profile) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for key in profile:
            names.setdefault(key.rpartition(":")[2], []).append(key)
        return names

    old_homes = by_name(base)
    growths = []
    for key, new in head.items():
        # A function that only moved to another file has not grown from nothing.
        moved = [old for old in old_homes.get(key.rpartition(":")[2], []) if old not in head]
        old = base.get(key) or (base[moved[0]] if len(moved) == 1 else _ABSENT)
        if new["seconds"] > old["seconds"]:
            growths.append(Growth(key, (old["calls"], new["calls"]), (old["seconds"], new["seconds"])))
    return sorted(growths, key=lambda growth: growth.seconds[0] - growth.seconds[1])[:_FUNCTIONS_SHOWN]


def _add_profiles(evidence: Evidence, sides: Sequence[Side], case: Case, out: Path) -> None:
    profiles = []
    for name, side in zip(_SIDES, sides, strict=True):
        trace = out.resolve() / f"{name}.trace.json.gz"
        reply = ask_once(side, 5 * case.timeout, "inspect", address=case.address, trace_file=str(trace))
        profiles += [reply["profile"]] if "profile" in reply else []
        if problem := reply.get("failed") or reply.get("skipped") or reply.get("trace_problem"):
            evidence.problems.append(public(f"No trace of {name}: {problem}"))
        else:
            evidence.files.append(trace.name)
    if len(profiles) == 2:
        evidence.python_calls = [round(sum(entry["calls"] for entry in p.values())) for p in profiles]
        evidence.functions = grown_functions(*profiles)


def _add_compiled(evidence: Evidence, sides: Sequence[Side], case: Case, out: Path) -> None:
    base, head = (ask_once(side, 5 * case.timeout, "compiled", address=case.address) for side in sides)
    if "hlo" not in base or "hlo" not in head:
        if problem := base.get("failed") or head.get("failed"):
            evidence.problems.append(public(f"No compiled code to compare: {problem}"))
        return
    old, new = compiled_code.counts(base), compiled_code.counts(head)
    evidence.counts = {name: (old[name], new[name]) for name in old}
    for stage, title in compiled_code.STAGES.items():
        difference = compiled_code.diff(stage, base[stage], head[stage])
        evidence.changed_lines[title] = sum(line[0] in "+-" for line in difference.splitlines()[2:])
        texts = {
            f"base.{stage}.txt": base[stage],
            f"head.{stage}.txt": head[stage],
            f"{stage}.diff": difference,
        }
        for name, text in texts.items():
            write_atomically(out / name, text)
        evidence.files.append(f"{stage}.diff")


def collect(sides: Sequence[Side], case: Case, out: Path) -> Evidence:
    status("Reading profiles, traces and compiled code")
    evidence = Evidence()
    _add_profiles(evidence, sides, case, out)
    _add_compiled(evidence, sides, case, out)
    return evidence
