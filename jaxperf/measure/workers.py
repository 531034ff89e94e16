"""Our end of a worker process. `Link` and `Side` are the seam where tests put in a simulated machine."""

import math
import select
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from jaxperf import deadline
from jaxperf.probe.protocol import Reply, Request, Reusable
from jaxperf.records.model import TargetInfo

_SECONDS_AFTER_A_CRASH = 2.0
# A child of the program can hold the pipe open after a crash.
_SECONDS_BETWEEN_LOOKS = 0.25


def is_a_crash(reply: Reply) -> bool:
    """A side that runs past its time limit may only be slower."""
    return "failed" in reply and "limit" not in reply


class Lineage(NamedTuple):
    """Which workers may be forks of one parent: those of the same round, in any benchmark or trial."""

    attempt: str
    round: int
    twin: int = 0
    """Counts up where sides are identical, which must share nothing for their comparison to mean anything."""


class Link(Protocol):
    """The connection to one worker process."""

    @property
    def alive(self) -> bool: ...

    def send(self, request: Request) -> None: ...

    def receive(self, timeout: float) -> Reply:
        """The reply, with the `seconds` that it took. A crash or a time-out is a reply with `failed`."""

    def has_replied(self) -> bool:
        """Return whether `receive` would return at once."""

    def fileno(self) -> int:
        """Return a descriptor that becomes readable with the reply."""

    def close(self) -> str:
        """End the process, and return the last of what it printed."""


class Side(Protocol):
    @property
    def info(self) -> TargetInfo: ...

    @property
    def python(self) -> Path: ...

    @property
    def start_mark(self) -> Path | None:
        """A file that spares checking again that JAX starts, which takes a second."""

    @property
    def programs(self) -> Path | None:
        """The folder in which its workers store what they compile."""

    @property
    def settings(self) -> str:
        """Sides for which this differs may take other times to compile the same program."""

    def start(self, lineage: Lineage | None) -> Link:
        """Start a worker. It is a new interpreter if there is no lineage, and otherwise may be a fork."""


class Workers:
    """A worker for each side, started when first needed and again after a crash."""

    def __init__(
        self,
        sides: Sequence[Side],
        lineage: Lineage | None = None,
        reusable: Reusable | None = None,
        vital: Collection[int] = (),
        on_pace: Callable[[int, float], None] | None = None,
    ) -> None:
        """Once one of the `vital` sides has crashed, the others' answers to that request are not waited for.

        `on_pace` gets a side and its `pace`, while that side's rehearsal goes on.
        """
        self._sides, self._lineage, self._reusable, self._vital = sides, lineage, reusable, vital
        self._on_pace = on_pace
        self._workers: dict[int, Link] = {}

    def ask(self, sides: Iterable[int], timeout: float, request: Request) -> dict[int, Reply]:
        """Ask these sides at once."""
        return self.ask_each(dict.fromkeys(sides, request), timeout)

    def ask_each(self, requests: Mapping[int, Request], timeout: float) -> dict[int, Reply]:
        deadline.remaining()
        indices = list(requests)
        if len(indices) > 1 and self._sides[indices[0]].info.device == "gpu":
            # A GPU's compiler chooses its kernels by timing them, and the other side would disturb that.
            return {index: self.ask_each({index: requests[index]}, timeout)[index] for index in indices}
        for index, request in requests.items():
            if self._on_pace:
                request = request | {"wants_the_pace": True}
            is_new = not self.alive(index)
            if is_new:
                self._workers[index] = self._sides[index].start(self._lineage)
            self._workers[index].send(
                request | {"reusable": self._reusable} if is_new and self._reusable else request
            )
        # A side that pauses must be frozen at once, or its other threads would work on for free.
        may_pause = len(indices) > 1 and any(request.get("is_sliced") for request in requests.values())
        if self._vital or self._on_pace or may_pause:
            return self._as_they_come(indices, timeout)
        # They share the cores, so each may take that much longer.
        return {index: self._workers[index].receive(timeout * max(1, len(indices) / 2)) for index in indices}

    def _as_they_come(self, indices: Sequence[int], timeout: float) -> dict[int, Reply]:
        """A side that is given up has an empty reply. It gets a moment first, in which it may crash as well."""
        replies: dict[int, Reply] = {}
        started, give_up = time.monotonic(), math.inf
        while (
            waiting := [index for index in indices if index not in replies]
        ) and time.monotonic() < give_up:
            deadline.remaining()
            links = [self._workers[index] for index in waiting]
            if not any(link.has_replied() for link in links):
                select.select(links, [], [], _SECONDS_BETWEEN_LOOKS)
            for index in waiting:
                if self._workers[index].has_replied() or time.monotonic() - started > timeout:
                    reply = self._workers[index].receive(timeout)
                    if self._on_pace and "pace" in reply:
                        self._workers[index].send({"do": "discover"})
                        self._on_pace(index, reply["pace"])
                        continue
                    replies[index] = reply
                    if index in self._vital and is_a_crash(reply):
                        give_up = min(give_up, time.monotonic() + _SECONDS_AFTER_A_CRASH)
        for index in waiting:
            self.dismiss(index)
        return {index: replies.get(index, Reply()) for index in indices}

    @property
    def may_load_programs(self) -> bool:
        return bool(self._reusable and (self._reusable["in_set_up"] or self._reusable["in_timing"]))

    def alive(self, index: int) -> bool:
        return index in self._workers and self._workers[index].alive

    def dismiss(self, index: int) -> str:
        return self._workers.pop(index).close() if index in self._workers else ""

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        for index in list(self._workers):
            self.dismiss(index)
