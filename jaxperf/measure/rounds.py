"""A round: fresh workers for every side, taking short turns at each benchmark."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxperf.judge.agreement import counts_as_finite
from jaxperf.measure.efforts import Effort, Progress, Untimed, Watch, passes_of_a_turn
from jaxperf.measure.workers import Lineage, Side, Workers
from jaxperf.probe.protocol import Address, Facts, Findings, Printed, Reply, Request, Summary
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
    said: tuple[Printed, ...] = ()
    """All that each side printed, to be compared. No record keeps it."""
    is_untimed: bool = False

    def without_texts(self) -> "Outcome":
        """Return it fit for a journal. A program's own words go to the terminal alone."""
        said = tuple(
            {place: (count, [(*one[:3], "") for one in texts]) for place, (count, texts) in side.items()}
            for side in self.said
        )
        return replace(self, printed=(), said=said)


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
        self._is_watch = False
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

    def load(self, checks: int, is_untimed: bool) -> None:
        address: Address = {**self._case.address, "checks": checks, "is_untimed": is_untimed}
        replies = self._ask_together(self._able, {"do": "load", "address": address})
        self._once = {index for index, reply in replies.items() if reply.get("once")}
        for index, reply in replies.items():
            self._progress[index].set_up = reply["seconds"]

    def _next_calls(self, effort: Effort) -> int | None:
        sides = [self._progress[index] for index in self._able]
        calls = None if self._once else effort.next_calls(sides)
        return passes_of_a_turn(calls, sides) if self._case.in_step and not self._once else calls

    def _loop_has_ended(self, calls: int | None) -> bool:
        """Whether a side made fewer passes than it was asked for. That turn counts only if all made the same."""
        sides = {index: self._progress[index] for index in self._able}
        if not calls or not self._case.in_step:
            return False
        made = {side.turns[-1]["batches"][0][0] for side in sides.values()}
        for index, side in sides.items():
            if 0 in made or (len(made) > 1 and len(side.turns) > 1):
                side.turns.pop()
            if not side.turns:
                self.troubles[index] = Reading(status="skipped", reason="its loop ends too soon to be timed")
        return made != {calls}

    def sample(self, effort: Effort, round_number: int, needs_all: bool) -> None:
        """Even where a side is in trouble the others take one turn, which shows that they can."""
        core, turn, self._is_watch = None, 0, isinstance(effort, Watch)
        while able := self._able:
            calls = self._next_calls(effort)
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
            if self._loop_has_ended(calls):
                return
            sampled = [self._progress[index] for index in self._able]
            if self._once or (self.troubles and needs_all) or not sampled or effort.is_enough(sampled):
                return

    def finish(self) -> None:
        alive = [index for index in range(len(self._progress)) if self._crew.alive(index)]
        self._facts = {
            i: reply.get("facts", {}) for i, reply in self._ask_together(alive, {"do": "finish"}).items()
        }

    @property
    def said(self) -> tuple[Printed, ...]:
        """Empty unless it is a program whose output is shown."""
        facts = [self._facts.get(index, {}) for index in range(len(self._progress))]
        return (
            tuple(one.get("printed", {}) for one in facts) if any("printed" in one for one in facts) else ()
        )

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
        watch = watch_of(turns) if self._is_watch and "batches" in turns[0] else None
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
            finite=counts_as_finite(facts, [one for side, one in self._facts.items() if side != index]),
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

    def _loaded(
        self, workers: Workers, case: Case, effort: Effort, failed: Mapping[int, Reading]
    ) -> _CaseInRound:
        taken = _CaseInRound(workers, case, len(self._sides), self._write_caches(case) | dict(failed))
        taken.load(self._checks[case.name], isinstance(effort, Untimed))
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
        is_untimed = isinstance(effort, Untimed)
        return Outcome(
            readings,
            taken.seconds,
            printed if taken.said else (),
            results=taken.results,
            findings=tuple(taken.findings),
            said=taken.said,
            is_untimed=is_untimed,
        )

    def run(
        self,
        work: Sequence[tuple[Case, Effort]],
        number: int,
        on_start: Callable[[Case], None] = lambda case: None,
    ) -> Iterator[tuple[Case, Outcome]]:
        groups: dict[tuple[str, bool], list[tuple[Case, Effort]]] = {}
        for case, effort in work:
            groups.setdefault((case.group, isinstance(effort, Untimed)), []).append((case, effort))
        lineage = Lineage(self._attempt, number) if self._revisited or len(groups) > 1 else None
        for group in groups.values():
            failed: dict[int, Reading] = {}
            with Workers(self._sides, lineage) as workers:
                for place, (case, effort) in enumerate(group):
                    on_start(case)
                    taken = self._loaded(workers, case, effort, failed if case.one_run else {})
                    # All share the cost of the workers' start, or it would use up the first one's budget.
                    if not place:
                        start = min(taken.seconds, _MOST_START_SECONDS)
                        taken.seconds -= start
                    taken.seconds += start / len(group)
                    is_last = place == len(group) - 1
                    yield case, self._measure(workers, taken, effort, number, is_last)
                    if case.one_run:
                        failed = {side: one for side, one in taken.troubles.items() if one.status == "failed"}
