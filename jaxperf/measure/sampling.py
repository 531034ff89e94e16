"""One benchmark on the workers of one round: its set-up, its turns, and the reading of each side."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from jaxperf.judge.agreement import counts_as_finite
from jaxperf.measure.efforts import Effort, Progress, Untimed, Watch, passes_of_a_turn
from jaxperf.measure.shortcuts import Sharing, cores_to_trade
from jaxperf.measure.workers import Workers
from jaxperf.probe.protocol import Address, Facts, Findings, Printed, Projection, Reply, Request, Summary
from jaxperf.records.model import Reading
from jaxperf.redact import public
from jaxperf.stats.watch import watch_of
from jaxperf.suites.case import Case


class Spoiled(Exception):
    """A side loaded a program that gave other results than the compiled one."""


class KilledWhileLoading(Exception):
    """A signal ended a side that may have loaded programs. The loading could be to blame, and not the user's code."""


def turn_order(sides: list[int], round_number: int, turn: int) -> list[int]:
    """AB, BA, AB... so that steady drift and going first favour nobody. Each round has a new first side."""
    start = round_number % max(1, len(sides))
    rotated = sides[start:] + sides[:start]
    return rotated[::-1] if turn % 2 else rotated


def trouble_of(reply: Reply) -> Reading | None:
    if "failed" in reply:
        return Reading(status="failed", reason=public(reply["failed"]))
    if "skipped" in reply:
        return Reading(status="skipped", reason=public(reply["skipped"]))
    if "turn" in reply and not math.isfinite(value := reply["turn"]["value"]):
        return Reading(status="skipped", reason=f"it returned {value}", finite=False)
    return None


class CaseInRound:
    """One benchmark on the workers of one round."""

    def __init__(self, workers: Workers, case: Case, sides: int, troubles: dict[int, Reading]) -> None:
        self._crew, self._case, self.troubles = workers, case, troubles
        self._progress = [Progress() for _ in range(sides)]
        self._facts: dict[int, Facts] = {}
        self._once: set[int] = set()
        self._is_watch = False
        self._cores: list[int] = []
        """Where the sides were when they had loaded."""
        self._last_core: int | None = None
        """Where the latest turn ended."""
        self.findings: list[Findings] = [{}] * sides
        self.seconds = 0.0
        self.riders: Sequence[Case] = ()
        """The rows that are timed within this one's run."""
        self.cannot_ride = False
        self.was_crowded = False
        """The sides ran at once, and got in each other's way."""

    @property
    def was_held_up(self) -> bool:
        return any(turn.get("was_held_up") for side in self._progress for turn in side.turns)

    @property
    def _able(self) -> list[int]:
        return [index for index in range(len(self._progress)) if index not in self.troubles]

    def _note_troubles(self, replies: Mapping[int, Reply]) -> None:
        """The replies are to one request, so those that came show how long it should take."""
        if any(reply.get("is_spoiled") for reply in replies.values()):
            raise Spoiled
        if self._crew.may_load_programs and any(reply.get("was_killed") for reply in replies.values()):
            raise KilledWhileLoading
        finished = [reply["seconds"] for reply in replies.values() if not trouble_of(reply)]
        for index, reply in replies.items():
            if trouble := trouble_of(reply):
                overran = (reply["limit"], max(finished)) if "limit" in reply and finished else None
                self.troubles.setdefault(index, replace(trouble, overran=overran))

    def _ask_together(self, sides: Iterable[int], request: Request) -> dict[int, Reply]:
        return self._ask_each(dict.fromkeys(sides, request))

    def _ask_each(self, requests: Mapping[int, Request]) -> dict[int, Reply]:
        replies = self._crew.ask_each(requests, self._case.timeout)
        self._note_troubles(replies)
        self.seconds += max((reply["seconds"] for reply in replies.values()), default=0.0)
        return replies

    def load(self, checks: int, most_passes: int, effort: Effort, riders: Sequence[Case] = ()) -> None:
        address: Address = {**self._case.address, "checks": checks, "is_untimed": isinstance(effort, Untimed)}
        address["most_passes"], self.riders = most_passes, riders
        if riders:
            address["riders"] = [rider.address["row"] for rider in riders]
        if isinstance(effort, Untimed) and effort.passes:
            address["replays"] = effort.passes
        replies = self._ask_together(self._able, {"do": "load", "address": address})
        self.cannot_ride = any(reply.get("cannot_ride") for reply in replies.values())
        self._once = {index for index, reply in replies.items() if reply.get("once")}
        self._cores = [core for reply in replies.values() if (core := reply.get("core")) is not None]
        for index, reply in replies.items():
            self._progress[index].set_up = reply["seconds"]

    def add_to_set_up(self, seconds: float) -> None:
        for side in self._progress:
            side.set_up += seconds

    def _next_calls(self, effort: Effort) -> int | None:
        sides = [self._progress[index] for index in self._able]
        calls = None if self._once else effort.next_calls(sides)
        return (
            passes_of_a_turn(calls, sides, self._case.estimate)
            if self._case.in_step and not self._once
            else calls
        )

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

    def _next_slice(
        self, running: list[int], replies: Mapping[int, Reply], way: Sharing, core: int | None
    ) -> dict[int, Request]:
        """Return a request for each side that runs next. The first of `running` goes to the back if it runs alone."""
        has_time = all(replies[side]["seconds"] < self._case.timeout / 2 for side in running)
        request = Request(do="sample", is_sliced=way.may_pause and len(running) > 1 and has_time)
        is_busy = any(replies[side].get("needs_the_machine") for side in running)
        if not way.may_run_at_once or is_busy or len(running) == 1:
            running.append(running.pop(0))
            return {running[-1]: request | {"core": core}}
        cores = cores_to_trade(self._cores, len(running))
        return {side: request | {"cores": cores[seat:] + cores[:seat]} for seat, side in enumerate(running)}

    def sample_together(self, round_number: int, way: Sharing) -> None:
        """Take the one long sample of every side: at once while each needs one core, and otherwise in short turns."""
        running, core = turn_order(self._able, round_number, 0), None
        replies = {side: Reply(seconds=0.0) for side in running}
        while running:
            new = self._crew.ask_each(self._next_slice(running, replies, way, core), self._case.timeout)
            self.seconds += max(reply["seconds"] for reply in new.values())
            for side, reply in new.items():
                replies[side] = reply | {"seconds": replies[side]["seconds"] + reply["seconds"]}
                core = reply.get("core")
            running = [side for side in running if side not in new or new[side].get("is_paused")]
        self._note_troubles(replies)
        # Memory does not mind a wait for a core.
        is_a_time = self._case.info.unit == "seconds"
        self.was_crowded = is_a_time and any(reply.get("is_crowded") for reply in replies.values())
        for index in self._able:
            self._progress[index].turns.append(replies[index]["turn"])

    def _turn(self, order: Sequence[int], calls: int | None) -> dict[int, Reply]:
        if (
            self._case.growth_over
        ):  # A busy machine does not change what a call keeps, so the sides run at once.
            replies = self._crew.ask(order, self._case.timeout, {"do": "sample", "calls": calls})
            self.seconds += max(reply["seconds"] for reply in replies.values())
            return replies
        replies = {}
        for index in order:
            # Cores slow down one at a time, and a process tends to stay on its own. So each side
            # starts its turn where the last one ended.
            request: Request = {"do": "sample", "core": self._last_core, "calls": calls}
            reply = replies[index] = self._crew.ask([index], self._case.timeout, request)[index]
            self._last_core = reply.get("core")
            self.seconds += reply["seconds"]
        return replies

    def sample(self, effort: Effort, round_number: int, needs_all: bool) -> None:
        """Even where a side is in trouble the others take one turn, which shows that they can."""
        turn, self._is_watch = 0, isinstance(effort, Watch)
        while able := self._able:
            calls = self._next_calls(effort)
            replies = self._turn(turn_order(able, round_number, turn), calls)
            for index, reply in replies.items():
                self._progress[index].seconds += reply["seconds"]
                if not trouble_of(reply):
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

    @property
    def passes(self) -> int:
        """The passes of a stopped loop after which `results` were taken, if all sides made the same."""
        made = {self._facts.get(index, {}).get("passes", 0) for index in range(len(self._progress))}
        return made.pop() if len(made) == 1 else 0

    def projection(self, index: int) -> Projection | None:
        return next((turn.get("projection") for turn in self._progress[index].turns), None)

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
        once = index in self._once and not turns[0].get("stands_for_later_calls")
        samples = tuple(turn["value"] if once else float(f"{turn['value']:.6g}") for turn in turns)
        return Reading(
            samples,
            notes=tuple(facts.get("notes", ())),
            once=once,
            finite=counts_as_finite(facts, [one for side, one in self._facts.items() if side != index]),
            whole=turns[0].get("whole"),
            watch=watch,
            reused=once and self._case.counts_compilation and facts.get("reused", False),
            fingerprint=facts.get("fingerprint", ""),
            capacity=facts.get("capacity"),
        )
