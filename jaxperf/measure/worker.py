"""Our end of a worker process. `Link` and `Side` are the seam where tests put in a simulated machine."""

import json
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from jaxperf import deadline
from jaxperf.environments.targets import Target
from jaxperf.probe.protocol import Reply, Request
from jaxperf.processes import ProcessGroup
from jaxperf.records.model import TargetInfo

_OUTPUT_KEPT = 4000


class Link(Protocol):
    """The line to one worker."""

    alive: bool

    def send(self, request: Request) -> None: ...

    def receive(self, timeout: float) -> Reply:
        """The reply, with the `seconds` that it took. A crash or a time-out is a reply with `failed`."""

    def close(self) -> str:
        """End the process, and return the last of what it printed."""


class Side(Protocol):
    @property
    def info(self) -> TargetInfo: ...

    @property
    def installed(self) -> Collection[str]:
        """The top-level modules of the libraries under test, which no file of the user's may hide."""

    @property
    def start_mark(self) -> Path | None:
        """A file that spares checking again that JAX starts, which takes a second."""

    def start(self) -> Link: ...


class ProcessLink:
    def __init__(self, target: Target, root: Path) -> None:
        self._root = str(root)
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        try:
            self._group = ProcessGroup(
                [
                    target.python,
                    "-P",
                    "-u",
                    "-m",
                    "jaxperf.probe.worker",
                    str(their_requests),
                    str(their_replies),
                ],
                env=target.variables,
                pass_fds=(their_requests, their_replies),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
            )
        finally:
            os.close(their_requests)
            os.close(their_replies)
        self.alive = True
        self._sent = time.monotonic()
        self._output = b""
        self._reader = threading.Thread(target=self._keep_tail, daemon=True)
        self._reader.start()

    def _keep_tail(self) -> None:
        assert self._group.process.stdout
        with self._group.process.stdout as stream:
            while chunk := stream.read(1 << 16):
                self._output = (self._output + chunk)[-_OUTPUT_KEPT:]

    def send(self, request: Request) -> None:
        self._sent = time.monotonic()
        if "address" in request:
            request = {**request, "address": {**request["address"], "root": self._root}}
        try:
            os.write(self._requests, json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            return  # `receive` says how it died.

    def _read_reply(self, timeout: float) -> Reply:
        line = bytearray()
        while not line.endswith(b"\n"):
            deadline.remaining()
            # Short waits, because a child of the benchmark can hold the pipe open after a crash.
            if select.select([self._replies], [], [], 0.25)[0]:
                if not (chunk := os.read(self._replies, 1 << 20)):
                    return self._died()
                line += chunk
            elif self._group.process.poll() is not None:
                return self._died()
            elif time.monotonic() - self._sent > timeout:
                self.close()
                return {
                    "failed": f"it ran past the time limit of {timeout:g} s; --timeout raises the limit",
                    "limit": timeout,
                }
        reply: Reply = json.loads(line)
        return reply

    def _died(self) -> Reply:
        try:
            code = self._group.process.wait(2)
        except subprocess.TimeoutExpired:
            code = 0
        lines = self.close().strip().splitlines()
        cause = (
            f"was killed by {signal.Signals(-code).name}" if -32 < code < 0 else f"exited with status {code}"
        )
        hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
        fatal = [line for line in lines if " F " in line or line.startswith(("F0", "F1", "Fatal"))]
        fatal += lines[-1:] if code > 0 else []
        return {
            "failed": f"its process {cause}{hint}" + "".join(f": {line.strip()[:300]}" for line in fatal[:1])
        }

    def receive(self, timeout: float) -> Reply:
        reply = self._read_reply(timeout)
        reply.setdefault("seconds", time.monotonic() - self._sent)
        return reply

    def close(self) -> str:
        if self.alive:
            self.alive = False
            self._group.kill()
            os.close(self._requests)
            os.close(self._replies)
            self._reader.join(1)
        return self._output.decode(errors="replace")


@dataclass(frozen=True)
class ProcessSide:
    target: Target
    root: Path
    """The suite's folder on this machine."""

    @property
    def installed(self) -> Collection[str]:
        return self.target.installed

    @property
    def start_mark(self) -> Path | None:
        return self.target.start_mark

    @property
    def info(self) -> TargetInfo:
        return self.target.info

    def start(self) -> Link:
        return ProcessLink(self.target, self.root)


class Crew:
    """A worker for each side, started when first needed and again after a crash."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides = sides
        self._workers: dict[int, Link] = {}

    def ask(self, sides: Iterable[int], timeout: float, request: Request) -> dict[int, Reply]:
        """Ask these sides at once."""
        deadline.remaining()
        indices = list(sides)
        for index in indices:
            if not self.alive(index):
                self._workers[index] = self._sides[index].start()
            self._workers[index].send(request)
        # They share the cores, so each may take that much longer.
        return {index: self._workers[index].receive(timeout * max(1, len(indices) / 2)) for index in indices}

    def alive(self, index: int) -> bool:
        return index in self._workers and self._workers[index].alive

    def dismiss(self, index: int) -> str:
        return self._workers.pop(index).close() if index in self._workers else ""

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *_: object) -> None:
        for index in list(self._workers):
            self.dismiss(index)
