"""A round: fresh workers for every side, taking short turns at each benchmark."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxperf.measure.suite import Case
from jaxperf.measure.worker import Crew, Reply, Side, ask_once
from jaxperf.progress import status
from jaxperf.records.model import Reading
from jaxperf.redact import public


@dataclass(frozen=True)
class Effort:
    """How long each side samples one benchmark in one round."""

    seconds: float = 0.06
    min_turns: int = 4
    slow_seconds: float = 0.4
    """Slow calls stop here, even short of `min_turns`."""

    def is_enough(self, turns: int, seconds_per_side: float) -> bool:
        balanced = turns % 2 == 0 and turns >= self.min_turns and seconds_per_side >= self.seconds
        return balanced or seconds_per_side >= self.slow_seconds


@dataclass
class Outcome:
    """One benchmark in one round. The lists have an entry for each side."""

    case: Case
    readings: list[Reading]
    seconds: float
    facts: list[dict[str, Any]] = field(default_factory=list)


def turn_order(sides: list[int], round_number: int, turn: int) -> list[int]:
    """AB, BA, AB... so that steady drift and going first favour nobody. Each round has a new first side."""
    start = round_number % len(sides)
    rotated = sides[start:] + sides[:start]
    return rotated[::-1] if turn % 2 else rotated


def _trouble(reply: Reply) -> Reading | None:
    if "failed" in reply:
        return Reading(status="failed", reason=public(reply["failed"]))
    if "skipped" in reply:
        return Reading(status="skipped", reason=public(reply["skipped"]))
    if not math.isfinite(reply.get("value", 0)):
        return Reading(status="skipped", reason=f"it returned {reply['value']}")
    return None


class Rounds:
    def __init__(self, sides: Sequence[Side], effort: Effort, needs_all: bool) -> None:
        """With `needs_all`, a benchmark that one side cannot run is not sampled on the others."""
        self._sides = list(sides)
        self._effort = effort
        self._needs_all = needs_all
        self._caches: dict[tuple[int, str], Reading | None] = {}
        self._checked: set[str] = set()
        """Benchmarks whose result every side has checked, so that later rounds need not."""
        self._number = 0

    def _write_caches(self, case: Case) -> dict[int, Reading]:
        """As under asv, `setup_cache` runs once for each side, in a process of its own."""
        if not case.cache_key:
            return {}
        for index, side in enumerate(self._sides):
            if (index, case.cache_key) not in self._caches:
                reply = ask_once(side, case.timeout, "setup_cache", address=case.address)
                self._caches[index, case.cache_key] = _trouble(reply)
        return {
            index: trouble
            for (index, key), trouble in self._caches.items()
            if key == case.cache_key and trouble
        }

    def _measure(self, crew: Crew, case: Case, followed: bool) -> Outcome:
        everyone = range(len(self._sides))
        troubles = self._write_caches(case)
        samples: list[list[float]] = [[] for _ in everyone]

        def able() -> list[int]:
            return [index for index in everyone if index not in troubles]

        def ask(indices: list[int], do: str, **arguments: Any) -> dict[int, Reply]:
            replies = crew.ask(indices, case.timeout, do, **arguments)
            for index, reply in replies.items():
                if trouble := _trouble(reply):
                    troubles.setdefault(index, trouble)
            return replies

        address = case.address | {"checked": case.name in self._checked}
        loaded = ask(able(), "load", address=address, fresh=case.group == case.name)
        if not troubles:
            self._checked.add(case.name)
        turns, sampling, core = 0, 0.0, None
        while able() and not (troubles and self._needs_all):
            for index in turn_order(able(), self._number, turns):
                # Cores slow down one at a time, and a process tends to stay on its own. So each side
                # starts its turn where the last one ended.
                reply = ask([index], "sample", core=core)[index]
                core = reply.get("core")
                sampling += reply["seconds"]
                if index not in troubles:
                    samples[index].append(float(f"{reply['value']:.6g}") if not case.once else reply["value"])
            turns += 1
            if case.once or self._effort.is_enough(turns, sampling / max(1, len(able()))):
                break
        finished = ask([index for index in loaded if crew.alive(index)], "finish")
        facts = [finished.get(index, {}) for index in everyone]
        for index in everyone:
            # After a failure the process may be in any state.
            if not followed or (index in troubles and troubles[index].status == "failed"):
                facts[index]["output"] = crew.dismiss(index)
        unsampled = Reading(status="skipped")
        readings = [
            troubles.get(i) or (Reading(tuple(samples[i])) if samples[i] else unsampled) for i in everyone
        ]
        return Outcome(
            case, readings, sampling + max((r["seconds"] for r in loaded.values()), default=0), facts
        )

    def run(self, cases: Sequence[Case], heading: str) -> Iterator[Outcome]:
        groups: dict[str, list[Case]] = {}
        for case in cases:
            groups.setdefault(case.group, []).append(case)
        for group in groups.values():
            with Crew(self._sides) as crew:
                for case in group:
                    status(f"{heading}: {case.name}")
                    yield self._measure(crew, case, followed=case is not group[-1])
        self._number += 1
