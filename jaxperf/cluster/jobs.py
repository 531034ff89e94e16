"""What a Dask worker does: one job at a time on its host, with an executor of its own."""

import logging
import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from distributed import Event

import jaxperf
from jaxperf import deadline
from jaxperf.cluster.parcel import Parcel
from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.files import cache_dir, digest, locked
from jaxperf.measure.executor import LocalExecutor
from jaxperf.options import Options
from jaxperf.probe.protocol import Address, Reply, Request
from jaxperf.progress import log
from jaxperf.specs.spec import Spec
from jaxperf.suites.case import Case
from jaxperf.suites.suite import builtin_folder

_SECONDS_BETWEEN_LOOKS = 2.0


@cache
def code_version() -> str:
    """Hosts whose harness or workloads differ would measure different things under one name."""
    package = Path(jaxperf.__file__).parent
    folders = (
        package / "probe",
        package / "forms",
        package / "workloads",
        package / "measure",
        builtin_folder(),
    )
    return digest([path.read_text() for folder in folders for path in sorted(folder.glob("*.py"))])


@dataclass(frozen=True)
class Job:
    work: Callable[[LocalExecutor], Any]
    options: Options
    parcel: Parcel
    in_place: bool
    """It needs the sender's own disk, and runs in the sender's folders."""
    code_version: str
    called_off: str
    """The name of an event that is set when nobody waits for the answer any more."""


@dataclass(frozen=True)
class Done:
    value: Any
    error: JaxperfError | None
    messages: Sequence[tuple[int, str]]


def _clock_until(event: Any) -> Callable[[], float]:
    """A clock that runs out when the event is set."""
    looked = time.monotonic()

    def clock() -> float:
        nonlocal looked
        if (now := time.monotonic()) > looked + _SECONDS_BETWEEN_LOOKS:
            looked = now
            return math.inf if event.is_set() else now
        return now

    return clock


def _work(job: Job, seconds: float) -> Any:
    if job.code_version != code_version():
        raise UnreachableError("A worker has another version of jaxperf. Install the same one on every host.")
    with ExitStack() as stack:
        stack.enter_context(deadline.limited_to(seconds, _clock_until(Event(job.called_off))))
        stack.enter_context(locked(cache_dir() / "locks" / "host"))
        suite, cwd = job.parcel.suite, job.parcel.cwd
        if not job.in_place:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="jaxperf-suite-"))
            suite, cwd = job.parcel.unpack(Path(os.path.realpath(folder)))
        stack.enter_context(chdir(cwd))
        executor = LocalExecutor(job.options, suite)
        stack.enter_context(executor.at_work())
        return job.work(executor)


def perform(job: Job, seconds: float) -> Done:
    heard = BufferingHandler(1000)
    heard.setLevel(logging.INFO)
    log.setLevel(logging.INFO)
    log.addHandler(heard)
    value = error = None
    try:
        value = _work(job, seconds)
    except JaxperfError as raised:
        error = raised
    finally:
        log.removeHandler(heard)
    return Done(value, error, [(record.levelno, record.getMessage()) for record in heard.buffer])


def inspect(
    specs: Sequence[Spec],
    case: Case,
    address: Address,
    turns: Sequence[Sequence[Request]],
    pair: int,
    executor: LocalExecutor,
) -> tuple[list[list[Reply]], dict[str, bytes]]:
    """The replies, and each trace by the path that was asked for."""
    with tempfile.TemporaryDirectory() as folder:
        wanted = {request["trace_file"] for turn in turns for request in turn if "trace_file" in request}
        traces = {name: Path(folder, Path(name).name) for name in wanted}

        def moved(request: Request) -> Request:
            return {**request, "trace_file": str(traces[request["trace_file"]])} if wanted else request

        replies = executor.inspect(specs, case, address, [list(map(moved, turn)) for turn in turns], pair)
        return replies, {name: path.read_bytes() for name, path in traces.items() if path.exists()}
