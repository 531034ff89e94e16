"""Our end of a worker process. `Link` and `Side` are the seam where tests put in a simulated machine."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from jaxperf import deadline
from jaxperf.probe.protocol import Reply, Request
from jaxperf.records.model import TargetInfo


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

    def close(self) -> str:
        """End the process, and return the last of what it printed."""


class Side(Protocol):
    @property
    def info(self) -> TargetInfo: ...

    @property
    def start_mark(self) -> Path | None:
        """A file that spares checking again that JAX starts, which takes a second."""

    def start(self, lineage: Lineage | None) -> Link:
        """Start a worker. It is a new interpreter if there is no lineage, and otherwise may be a fork."""


class Workers:
    """A worker for each side, started when first needed and again after a crash."""

    def __init__(self, sides: Sequence[Side], lineage: Lineage | None = None) -> None:
        self._sides, self._lineage = sides, lineage
        self._workers: dict[int, Link] = {}

    def ask(self, sides: Iterable[int], timeout: float, request: Request) -> dict[int, Reply]:
        """Ask these sides at once."""
        deadline.remaining()
        indices = list(sides)
        for index in indices:
            if not self.alive(index):
                self._workers[index] = self._sides[index].start(self._lineage)
            self._workers[index].send(request)
        # They share the cores, so each may take that much longer.
        return {index: self._workers[index].receive(timeout * max(1, len(indices) / 2)) for index in indices}

    def alive(self, index: int) -> bool:
        return index in self._workers and self._workers[index].alive

    def dismiss(self, index: int) -> str:
        return self._workers.pop(index).close() if index in self._workers else ""

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        for index in list(self._workers):
            self.dismiss(index)
