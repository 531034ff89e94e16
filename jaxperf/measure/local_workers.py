"""Worker processes on this machine."""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from jaxperf import deadline
from jaxperf.files import digest
from jaxperf.measure.parents import Fork, Parents, can_fork
from jaxperf.measure.scrubbing import Secrets
from jaxperf.measure.workers import Lineage, Link
from jaxperf.probe.protocol import (
    EDITS,
    NEEDS_OWN_PROCESS,
    PROGRAMS,
    RIVAL,
    Reply,
    Request,
    Reusable,
    Sighting,
)
from jaxperf.processes import ProcessGroup
from jaxperf.project import builtin_folder
from jaxperf.records.model import TargetInfo
from jaxperf.suites.revisions import Edits
from jaxperf.targets.environments.shell import is_setting
from jaxperf.targets.environments.views import Views
from jaxperf.targets.preparing import Target

WORKER = "jaxperf.probe.worker"
_OUTPUT_KEPT = 4000
_BUILTIN = builtin_folder()
Launch = Callable[[Mapping[str, str], int, Sequence[int]], ProcessGroup | Fork]
"""Starts a worker, given its variables, a descriptor for what it prints, and those for its requests and replies."""


class ProcessLink:
    def __init__(self, launch: Launch, side: "ProcessSide") -> None:
        self._side, self._held = side, ExitStack()
        self._sightings: IO[bytes] | None = None
        self._seen: list[Sighting] = []
        variables = side.target.variables | ({EDITS: str(side.edits.folder)} if side.edits.folder else {})
        if side.edits.rival:
            variables[RIVAL] = side.edits.rival.folder
        if side.views:
            variables = variables | self._held.enter_context(side.views.lend(variables["JAXPERF_SCRATCH"]))
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        printed, their_output = os.pipe()
        try:
            self._group = launch(variables, their_output, (their_requests, their_replies))
        finally:
            for descriptor in (their_requests, their_replies, their_output):
                os.close(descriptor)
        self.alive = True
        self.exit_status: int | None = None
        self._sent = time.monotonic()
        self._has_replied = self._runs_users_code = False
        self._frozen_since: float | None = None
        self._output = b""
        self._reader = threading.Thread(target=self._keep_tail, args=[printed], daemon=True)
        self._reader.start()

    def _keep_tail(self, printed: int) -> None:
        with open(printed, "rb", buffering=0) as stream:
            while chunk := stream.read(1 << 16):
                self._output = (self._output + chunk)[-_OUTPUT_KEPT:]

    def send(self, request: Request) -> None:
        self._sent = time.monotonic()
        if "address" in request:
            self._runs_users_code = self._side.root != _BUILTIN
            request = {**request, "address": {**request["address"], "root": str(self._side.root)}}
            request["address"]["is_cured"] = self._side.edits.is_a_cure
            if rival := self._side.edits.rival:
                request["address"] |= rival.entry.address
            if (file := request["address"]["file"]) in self._side.edits.contents:
                request["address"]["content"] = self._side.edits.contents[file]
            if request["address"].get("rehearse") and not self._sightings:
                # It compiles for the pairs to come.
                request["reusable"] = Reusable(in_set_up={}, in_timing={})
                descriptor, request["sightings"] = tempfile.mkstemp(
                    dir=self._side.target.variables["JAXPERF_SCRATCH"]
                )
                self._sightings = self._held.enter_context(os.fdopen(descriptor, "rb"))
                request["folders"] = self._side.views.folders if self._side.views else [os.getcwd()]
        if self._frozen_since:
            request = request | {"was_frozen": (self._frozen_since, time.perf_counter())}
            self._frozen_since = None
            self._group.guard.freeze(False)
        try:
            os.write(self._requests, json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            return  # `receive` says how it died.

    def has_replied(self) -> bool:
        return bool(select.select([self._replies], [], [], 0)[0]) or self._group.poll() is not None

    def fileno(self) -> int:
        return self._replies

    def _read_reply(self, timeout: float) -> Reply:
        line = bytearray()
        while not line.endswith(b"\n"):
            deadline.remaining()
            # Short waits, because a child of the benchmark can hold the pipe open after a crash.
            if select.select([self._replies], [], [], 0.25)[0]:
                if not (chunk := os.read(self._replies, 1 << 20)):
                    return self._died()
                line += chunk
            elif self._group.poll() is not None:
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
        code = self.exit_status = self._group.poll(2) or 0
        lines = self.close().strip().splitlines()
        cause = (
            f"was killed by {signal.Signals(-code).name}" if -32 < code < 0 else f"exited with status {code}"
        )
        hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
        fatal = [line for line in lines if " F " in line or line.startswith(("F0", "F1", "Fatal"))]
        fatal += lines[-1:] if code > 0 else []
        words = f"its process {cause}{hint}"
        frames = re.findall(
            rf'File ".*?{re.escape(str(self._side.root))}/(.*)", line (\d+) in', "\n".join(lines)
        )
        own = "".join(f"\n  {file}:{line}" for file, line in reversed(frames) if "-packages/" not in file)
        return {
            "failed": words,
            "was_killed": code < 0,
            "in_full": "".join(f"{words}: {line.strip()[:300]}{own}" for line in fatal[:1]),
        }

    def _take_sightings(self) -> None:
        if self._sightings and not self._sightings.closed:
            new = [tuple(json.loads(line)) for line in self._sightings.readlines() if line.endswith(b"\n")]
            self._seen += new
            if self._side.views:
                self._side.views.learn(new)

    def receive(self, timeout: float) -> Reply:
        reply = self._read_reply(timeout)
        if reply.get("freeze"):
            self._group.guard.freeze(True)
            self._frozen_since = time.perf_counter()
        if not self._has_replied or "seconds" not in reply:  # Its start counts too.
            reply["seconds"], self._has_replied = time.monotonic() - self._sent, True
        self._take_sightings()
        if self._sightings and "pace" not in reply:
            reply["seen"], self._seen = self._seen, []
        if self._side.secrets:
            self._side.secrets.clean(reply, self._side.info.label if self._runs_users_code else None)
        return reply

    def close(self) -> str:
        if self.alive:
            self.alive = False
            self._group.kill()
            os.close(self._requests)
            os.close(self._replies)
            self._reader.join(1)
            self._take_sightings()
            self._held.close()
        printed = self._output.decode(errors="replace")
        printed = self._side.secrets.scrub(printed) if self._side.secrets else printed
        if self._side.views:
            self._side.views.tell_of_denials(printed)
        return printed


class _ForkedLink:
    """A fork where the program allows it, and otherwise a new interpreter. The first request shows which."""

    def __init__(self, side: "ProcessSide", lineage: Lineage) -> None:
        self._side, self._lineage = side, lineage
        self._link: ProcessLink | None = None
        self._first: Request | None = None

    @property
    def alive(self) -> bool:
        return not self._link or self._link.alive

    def _program(self, request: Request) -> tuple[Path, str]:
        return self._side.target.python, request["address"]["file"] or request["address"]["module"]

    def send(self, request: Request) -> None:
        if not self._link:
            side = self._side
            self._first = None if self._program(request) in side.unforkable else request
            self._link = ProcessLink(partial(side.fork, self._lineage) if self._first else side.spawn, side)
        self._link.send(request)

    def has_replied(self) -> bool:
        return not self._link or self._link.has_replied()

    def fileno(self) -> int:
        assert self._link
        return self._link.fileno()

    def receive(self, timeout: float) -> Reply:
        assert self._link and self._side.parents
        if self._first:
            self._side.parents.settle()
        reply, first, self._first = self._link.receive(timeout), self._first, None
        if not first or self._link.exit_status != NEEDS_OWN_PROCESS:
            return reply
        self._side.unforkable.add(self._program(first))
        self._link = None
        self.send(first)
        return self.receive(timeout)

    def close(self) -> str:
        return self._link.close() if self._link else ""


@dataclass(frozen=True)
class ProcessSide:
    target: Target
    root: Path
    """The suite's folder on this machine."""
    parents: Parents | None
    unforkable: set[tuple[Path, str]]
    """The Pythons and files whose forks were sent back."""
    twin: int = 0
    views: Views | None = None
    secrets: Secrets | None = None
    edits: Edits = field(default_factory=Edits)

    @property
    def python(self) -> Path:
        return self.target.python

    @property
    def start_mark(self) -> Path | None:
        return self.target.start_mark

    @property
    def info(self) -> TargetInfo:
        return self.target.info

    @property
    def programs(self) -> Path | None:
        return Path(folder) if (folder := self.target.variables.get(PROGRAMS)) else None

    @property
    def settings(self) -> str:
        variables = self.target.variables
        return digest(
            {name: variables[name] for name in variables if is_setting(name) or name.startswith("LD_")}
        )

    def spawn(self, variables: Mapping[str, str], output: int, passed: Sequence[int]) -> ProcessGroup:
        return ProcessGroup(
            [self.target.python, "-P", "-u", "-m", WORKER, *map(str, passed)],
            env=variables,
            pass_fds=passed,
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def fork(
        self, lineage: Lineage, variables: Mapping[str, str], output: int, passed: Sequence[int]
    ) -> Fork:
        assert self.parents
        return self.parents.fork(
            self.target.python, variables, lineage._replace(twin=self.twin), output, passed=passed
        )

    def start(self, lineage: Lineage | None) -> Link:
        if lineage is None or not self.parents or not can_fork(self.target.variables):
            return ProcessLink(self.spawn, self)
        return _ForkedLink(self, lineage)
