"""Which of the user's own lines carry a change, or a benchmark's time. Naming none is better than an innocent one."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from jaxperf.measure.executor import Executor
from jaxperf.probe.protocol import Address, LineCost, LineMethod, Request
from jaxperf.progress import status
from jaxperf.redact import public
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec

Place = tuple[str, int]
Times = dict[Place, float]

_PAIRS = 2
_TURNS = 4
_LEAST_SHARE = 0.1
_LEAST_SHARE_IF_MILD = 0.3
_LEAST_SHARE_OF_ONE_TARGET = 0.02
_LEAST_RATIO = 1.2
_LEAST_PASS_SECONDS = 100e-6
_SURE_FROM = 0.5
_HOW = {
    "python": "The stack was sampled, with JAX waiting for each operation.",
    "running": "Each line's operations were compiled and timed alone.",
    "compiling": "Each line's operations were compiled alone.",
}


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    source: str
    base: float | None
    head: float
    share: float
    """Of the change, or with one target, of the time."""


@dataclass
class Lines:
    found: list[Line] = field(default_factory=list)
    how: str = ""
    """The method, and how sure the answer is."""

    @property
    def share(self) -> float:
        return sum(line.share for line in self.found)


def shown_path(file: str) -> str:
    path = Path(os.path.realpath(file))
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


def _own_times(turn: Sequence[Sequence[LineCost]]) -> list[Times]:
    """For each side: each line's time, less that of the lines inside its loop.

    Where a pass is very short on every side, its lines cannot be told apart, and the loop keeps their time.
    """
    costs = [[(tuple((file, line) for file, line in cost["path"]), cost) for cost in side] for side in turn]
    long = {
        path
        for side in costs
        for path, c in side
        if c["trips"] and c["seconds"] > c["trips"] * _LEAST_PASS_SECONDS
    }
    sides: list[Times] = [defaultdict(float) for _ in turn]
    for times, side in zip(sides, costs, strict=True):
        for path, cost in side:
            if all(path[:depth] in long for depth in range(1, len(path))):
                times[path[-1]] += cost["seconds"]
                for loop in path[-2:-1]:
                    times[loop] -= cost["seconds"]
    return sides


def ranked(pairs: Sequence[Sequence[Sequence[Sequence[LineCost]]]], whole: float) -> list[Line]:
    """`pairs` has, for each pair, for each turn, each side's costs. `whole` is the change, or one target's time."""
    sources = {
        (c["path"][-1][0], c["path"][-1][1]): c["source"]
        for p in pairs
        for t in p
        for side in t
        for c in side
    }
    times = [list(map(_own_times, pair)) for pair in pairs]
    is_paired, sign = len(pairs[0][0]) == 2, math.copysign(1, whole)
    found: dict[Place, tuple[float, float, float]] = {}
    for place in sources:
        turns = [[(turn[0][place] * is_paired, turn[-1][place]) for turn in pair] for pair in times]
        growth = [median(sign * (head - base) for base, head in pair) for pair in turns]
        base, head = (max(0.0, median(turn[side] for pair in turns for turn in pair)) for side in (0, 1))
        # A heavy line's noise can outweigh a light line's real growth, but it does not recur, and its ratio is near 1.
        if min(growth) > (_LEAST_RATIO - 1) * min(base, head) and min(growth) > median(growth) / 3:
            found[place] = base, head, median(growth)
    total = max(abs(whole), sum(growth for _, _, growth in found.values()))
    least = _LEAST_SHARE if is_paired else _LEAST_SHARE_OF_ONE_TARGET
    lines = [
        Line(shown_path(file), line, sources[file, line], base if is_paired else None, head, growth / total)
        for (file, line), (base, head, growth) in found.items()
        # On a busy machine a heavy line can seem a little slower in every pair, so a small share needs more.
        if growth / total >= (least if not is_paired or growth > min(base, head) else _LEAST_SHARE_IF_MILD)
    ]
    return sorted(lines, key=lambda line: -line.share)


def _by(
    method: LineMethod, executor: Executor, specs: Sequence[Spec], case: Case, whole: float, cold: bool
) -> Lines:
    request: Request = {"do": "inspect", "lines": method, "cold": cold}
    address: Address = {**case.address, "purpose": "profile" if method == "python" else "compiled"}
    # Work that is dispatched and left running would be charged to whichever line came next.
    address["synchronous"] = method == "python"
    pairs, count = [], 1 if method == "compiling" else _TURNS
    for number in range(_PAIRS):
        turns = executor.inspect(specs, case, address, [[request] * len(specs)] * count, number)
        if unable := [reply for turn in turns for reply in turn if "lines" not in reply]:
            problem = unable[0].get("failed") or unable[0].get("skipped") or "a side gave none"
            return Lines(how=public(f"The lines could not be timed: {problem}"))
        pairs.append([[reply["lines"] for reply in turn] for turn in turns])
    lines = Lines(ranked(pairs, whole))
    if not lines.found:
        sureness = "No line stands out: the time may be spread thin, or arise only where lines are fused."
    elif lines.share < _SURE_FROM:
        sureness = f"These carry only {lines.share:.0%} of it, so take them as a hint."
    else:
        sureness = f"These carry {lines.share:.0%} of it, in each of {_PAIRS} sets of fresh processes."
    lines.how = f"{_HOW[method]} {sureness}"
    return lines


def find_lines(
    executor: Executor, specs: Sequence[Spec], case: Case, phase: str | None, whole: float, first_call: bool
) -> Lines:
    status("Timing your lines")
    compiled = Lines()
    # What a later call compiles is the fault of the line that makes the call.
    if phase in ("execute", None) or (phase == "compile" and first_call):
        compiled = _by(
            "compiling" if phase == "compile" else "running", executor, specs, case, whole, first_call
        )
    if compiled.share >= _SURE_FROM:
        return compiled
    # The line that calls a jitted function is true, if less exact than a line within it.
    sampled = _by("python", executor, specs, case, whole, first_call)
    return compiled if compiled.found or (compiled.how and not sampled.found) else sampled
