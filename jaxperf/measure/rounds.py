"""A round: fresh workers for every side, taking short turns at each benchmark."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxperf.measure.efforts import Effort, Progress
from jaxperf.measure.workers import Lineage, Side, Workers
from jaxperf.probe.protocol import Address, Facts, Findings, Reply, Request, Summary
from jaxperf.records.model import Machine, Reading
from jaxperf.redact import public
from jaxperf.stats.watch import watch_of
from jaxperf.suites.case import Case

# A first set-up that lasts longer than this is more than the start of its workers.
_MOST_START_SECONDS = 3.0


@dataclass(frozen=True)
class Outcome:
    """One benchmark in one round."""

    readings: tuple[Reading, ...]
    """One for each side."""
    seconds: float
    printed: tuple[str, ...] = ()
    """The last of what each side printed, for a program whose output is shown."""
    machine: Machine | None = None
    """Set where that was not the one that runs the command."""
    results: tuple[Summary, ...] = ()
    """What each side computed. No record keeps it."""
    findings: tuple[Any, ...] = ()
    """For a case that asks a question: each side's `Findings`."""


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
    if "turn" in reply and not math.isfinite(value := reply["turn"]["value"]):
        return Reading(status="skipped", reason=f"it returned {value}", finite=False)
    return None


class _CaseInRound:
    """One benchmark on the workers of one round."""

    def __init__(self, workers: Workers, case: Case, sides: int, troubles: dict[int, Reading]) -> None:
        self._crew, self._case, self.troubles = workers, case, troubles
        self._progress = [Progress() for _ in range(sides)]
        self._facts: dict[int, Facts] = {}
        self._once: set[int] = set()
        self.findings: list[Findings] = [{}] * sides
        self.seconds = 0.0

    @property
    def _able(self) -> list[int]:
        return [index for index in range(len(self._progress)) if index not in self.troubles]

    def _note_troubles(self, replies: Mapping[int, Reply]) -> None:
        """The replies are to one request, so those that came show how long it should take."""
        finished = [reply["seconds"] for reply in replies.values() if not _trouble(reply)]
        for index, reply in replies.items():
            if trouble := _trouble(reply):
                overran = (reply["limit"], max(finished)) if "limit" in reply and finished else None
                self.troubles.setdefault(index, replace(trouble, overran=overran))

    def _ask_together(self, sides: Iterable[int], request: Request) -> dict[int, Reply]:
        replies = self._crew.ask(sides, self._case.timeout, request)
        self._note_troubles(replies)
        self.seconds += max((reply["seconds"] for reply in replies.values()), default=0.0)
        return replies

    def load(self, checks: int) -> None:
        address: Address = {**self._case.address, "checks": checks}
        replies = self._ask_together(self._able, {"do": "load", "address": address})
        self._once = {index for index, reply in replies.items() if reply.get("once")}
        for index, reply in replies.items():
            self._progress[index].set_up = reply["seconds"]

    def sample(self, effort: Effort, round_number: int, needs_all: bool) -> None:
        """Even where a side is in trouble the others take one turn, which shows that they can."""
        core, turn = None, 0
        while able := self._able:
            calls = None if self._once else effort.next_calls([self._progress[index] for index in able])
            replies = {}
            for index in turn_order(able, round_number, turn):
                # Cores slow down one at a time, and a process tends to stay on its own. So each side
                # starts its turn where the last one ended.
                request: Request = {"do": "sample", "core": core, "calls": calls}
                reply = replies[index] = self._crew.ask([index], self._case.timeout, request)[index]
                core = reply.get("core")
                self.seconds += reply["seconds"]
                self._progress[index].seconds += reply["seconds"]
                if not _trouble(reply):
                    self._progress[index].turns.append(reply["turn"])
                    self._progress[index].calls += calls or 0
                    self.findings[index] = reply.get("findings", {})
            self._note_troubles(replies)
            turn += 1
            sampled = [self._progress[index] for index in self._able]
            if self._once or (self.troubles and needs_all) or not sampled or effort.is_enough(sampled):
                return

    def finish(self) -> None:
        alive = [index for index in range(len(self._progress)) if self._crew.alive(index)]
        self._facts = {
            i: reply.get("facts", {}) for i, reply in self._ask_together(alive, {"do": "finish"}).items()
        }

    @property
    def shows_output(self) -> bool:
        return any(facts.get("shows_output") for facts in self._facts.values())

    @property
    def results(self) -> tuple[Summary, ...]:
        return tuple(self._facts.get(index, {}).get("values", {}) for index in range(len(self._progress)))

    def reading(self, index: int) -> Reading:
        if index in self.troubles:
            return self.troubles[index]
        turns, facts = self._progress[index].turns, self._facts.get(index, {})
        if index in self._once and not self._once.issuperset(self._able):
            return Reading(
                status="skipped", reason="it cannot be repeated here, and a first call is no steady one"
            )
        watch = watch_of(turns) if "batches" in turns[0] else None
        if self._case.growth_over:
            if not watch:
                return Reading(status="skipped", reason="it is called only once in a process")
            return Reading((watch.retained,), once=True)
        once = index in self._once
        samples = tuple(turn["value"] if once else float(f"{turn['value']:.6g}") for turn in turns)
        return Reading(
            samples,
            notes=tuple(facts.get("notes", ())),
            once=once,
            finite=facts.get("finite", True),
            whole=turns[0].get("whole"),
            watch=watch,
        )


class Rounds:
    def __init__(
        self, sides: Sequence[Side], needs_all: bool, attempt: str = "", revisited: bool = False
    ) -> None:
        """With `needs_all`, a benchmark that one side cannot run is hardly sampled on the others.

        `revisited` says that other trials will use these sides, and so could use their workers' parents.
        """
        self._revisited = revisited
        self._sides, self._needs_all, self._attempt = sides, needs_all, attempt
        self._caches: dict[str, dict[int, Reading]] = {}
        self._checks: Counter[str] = Counter()
        """How often every side has set each benchmark up, so that later rounds need not check its result."""

    def _write_caches(self, case: Case) -> dict[int, Reading]:
        """As under asv, `setup_cache` runs once for each side, in a process of its own. Returns what went wrong."""
        if case.cache_key and case.cache_key not in self._caches:
            troubles = {}
            for index, side in enumerate(self._sides):
                with Workers([side]) as workers:
                    if trouble := _trouble(
                        workers.ask([0], case.timeout, {"do": "setup_cache", "address": case.address})[0]
                    ):
                        troubles[index] = trouble
            self._caches[case.cache_key] = troubles
        return dict(self._caches.get(case.cache_key or "", {}))

    def _loaded(self, workers: Workers, case: Case) -> _CaseInRound:
        taken = _CaseInRound(workers, case, len(self._sides), self._write_caches(case))
        taken.load(self._checks[case.name])
        self._checks[case.name] += not taken.troubles
        return taken

    def _measure(
        self, workers: Workers, taken: _CaseInRound, effort: Effort, number: int, is_last: bool
    ) -> Outcome:
        everyone = range(len(self._sides))
        taken.sample(effort, number, self._needs_all)
        taken.finish()
        readings = tuple(map(taken.reading, everyone))
        # After a failure the process may be in any state.
        printed = tuple(
            workers.dismiss(i) if is_last or readings[i].status == "failed" else "" for i in everyone
        )
        shown = printed if taken.shows_output else ()
        return Outcome(readings, taken.seconds, shown, results=taken.results, findings=tuple(taken.findings))

    def run(
        self,
        work: Sequence[tuple[Case, Effort]],
        number: int,
        on_start: Callable[[Case], None] = lambda case: None,
    ) -> Iterator[tuple[Case, Outcome]]:
        groups: dict[str, list[tuple[Case, Effort]]] = {}
        for case, effort in work:
            groups.setdefault(case.group, []).append((case, effort))
        lineage = Lineage(self._attempt, number) if self._revisited or len(groups) > 1 else None
        for group in groups.values():
            with Workers(self._sides, lineage) as workers:
                for place, (case, effort) in enumerate(group):
                    on_start(case)
                    taken = self._loaded(workers, case)
                    # All share the cost of the workers' start, or it would use up the first one's budget.
                    if not place:
                        start = min(taken.seconds, _MOST_START_SECONDS)
                        taken.seconds -= start
                    taken.seconds += start / len(group)
                    is_last = place == len(group) - 1
                    yield case, self._measure(workers, taken, effort, number, is_last)
