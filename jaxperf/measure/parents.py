"""Processes that have imported JAX, and the forks that they make. A fork is ready in a tenth of the time.

Forks of one parent share its memory layout and its hash seed, so they are not independent. No verdict gets two
pairs from one parent: a parent serves the same pair of every benchmark and every trial.
"""

import json
import math
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from jaxperf import deadline
from jaxperf.files import digest
from jaxperf.measure.workers import Lineage
from jaxperf.probe.protocol import LATE_VARIABLES, NEEDS_OWN_PROCESS, ForkRequest
from jaxperf.processes import Guard, ProcessGroup

_IMPORT_SECONDS = 120.0
_MOST_STARTED_AT_ONCE = 4


def can_fork(variables: Mapping[str, str]) -> bool:
    """Whether workers may be forks. JAX does not survive a fork on macOS or with CUDA."""
    is_wanted = not os.environ.get("JAXPERF_NO_FORK")
    return is_wanted and sys.platform == "linux" and variables.get("JAX_PLATFORMS") == "cpu"


class Fork:
    """A parent's fork, and all that it starts. It has what a `ProcessGroup` has."""

    def __init__(
        self, line: socket.socket, request: ForkRequest, guard: Guard, output: int, passed: Sequence[int]
    ) -> None:
        self.guard = guard
        self._code: int | None = None
        self._status, their_status = os.pipe()
        with suppress(OSError):  # The parent has given up, and `poll` will say so.
            socket.send_fds(line, [json.dumps(request).encode()], [output, their_status, *passed])
        os.close(their_status)

    def poll(self, timeout: float = 0.0) -> int | None:
        if self._code is None and select.select([self._status], [], [], timeout)[0]:
            self._code = int(os.read(self._status, 16) or NEEDS_OWN_PROCESS)
        return self._code

    def kill(self) -> None:
        self.guard.kill()
        self.poll(0.5)
        os.close(self._status)


class _Parent:
    def __init__(self, python: Path, variables: Mapping[str, str], module: str) -> None:
        self.python, self.variables = python, variables
        self.is_starting, self.is_used = True, False
        self.line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._group = ProcessGroup(
                [python, "-P", "-u", "-m", "jaxperf.probe.parent", module, str(theirs.fileno())],
                env=variables,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def await_start(self) -> None:
        give_up = time.monotonic() + _IMPORT_SECONDS
        while self.is_starting and time.monotonic() < give_up:
            deadline.remaining()
            self.is_starting = not select.select([self.line], [], [], 0.25)[0]
        self.is_starting = False

    def close(self) -> None:
        self.line.close()
        self._group.kill()


class Parents:
    def __init__(self, module: str, kept: int = 0) -> None:
        """Forks run `module.main()`. Up to `kept` parents stay after `rest`, at about 100 MB each."""
        self._module, self.kept = module, kept
        self._parents: dict[tuple[str, Lineage], _Parent] = {}

    def _parent(self, python: Path, variables: Mapping[str, str], lineage: Lineage) -> _Parent:
        early = {name: value for name, value in variables.items() if name not in LATE_VARIABLES}
        key = digest([str(python), early]), lineage
        is_known = key in self._parents
        self._parents[key] = self._parents.pop(key) if is_known else _Parent(python, early, self._module)
        return self._parents[key]

    def start(self, python: Path, variables: Mapping[str, str], lineage: Lineage) -> None:
        """Start this parent, and wait until all are idle."""
        self._parent(python, variables, lineage).is_used = True
        self.settle()

    def settle(self) -> None:
        """Wait until no parent is starting, as none may be when timing begins.

        Meanwhile, cores that would be idle start the parents of the next rounds.
        """
        if not (starting := [(key[1], one) for key, one in self._parents.items() if one.is_starting]):
            return
        self._end(
            [key for key, parent in self._parents.items() if not parent.is_used][:-_MOST_STARTED_AT_ONCE]
        )
        rounds = min(len(os.sched_getaffinity(0)), _MOST_STARTED_AT_ONCE) // len(starting)
        for ahead, (lineage, parent) in product(range(1, rounds), starting):
            self._parent(parent.python, parent.variables, lineage._replace(round=lineage.round + ahead))
        for parent in self._parents.values():
            parent.await_start()

    def fork(
        self,
        python: Path,
        variables: Mapping[str, str],
        lineage: Lineage,
        output: int,
        *,
        arguments: Sequence[str] = (),
        passed: Sequence[int] = (),
        cwd: str | None = None,
    ) -> Fork:
        """Forks with one `lineage` share a parent. This does not wait for it to start."""
        guard = Guard()
        request: ForkRequest = {
            "arguments": list(arguments),
            "variables": {name: variables[name] for name in LATE_VARIABLES if name in variables},
            "cwd": cwd or os.getcwd(),
            "group": guard.group,
        }
        parent = self._parent(python, variables, lineage)
        parent.is_used = True
        return Fork(parent.line, request, guard, output, passed)

    def _end(self, keys: Sequence[tuple[str, Lineage]]) -> None:
        for key in keys:
            self._parents.pop(key).close()

    def rest(self, rounds: float = math.inf) -> None:
        """Once no fork is running, end the parents that are least likely to be needed again.

        Only the first `rounds` of a trial are likely to come again. Those that were started ahead stay.
        """
        used = [key for key, parent in self._parents.items() if parent.is_used]
        wanted = [key for key in reversed(used) if key[1].round < rounds][: self.kept]
        self._end([key for key in used if key not in wanted])

    def close(self) -> None:
        while self._parents:
            self._parents.popitem()[1].close()
