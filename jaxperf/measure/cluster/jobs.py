"""What a Dask worker does: one job at a time on its host, with an executor of its own."""

import logging
import math
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass, replace
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import dask.config
from distributed import Event

import jaxperf
from jaxperf import deadline
from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.files import cache_dir, digest, locked
from jaxperf.measure.cluster.suite_archive import SuiteArchive
from jaxperf.measure.local_executor import LocalExecutor
from jaxperf.options import Options
from jaxperf.progress import log
from jaxperf.project import builtin_folder
from jaxperf.targets.environments.shell import is_input, is_setting
from jaxperf.targets.environments.views import Views

_SECONDS_BETWEEN_LOOKS = 2.0


@cache
def code_version() -> str:
    """Hosts whose harness or workloads differ would measure different things under one name."""
    package = Path(jaxperf.__file__).parent
    folders = (
        package / "probe",
        package / "judge",
        package / "workloads",
        package / "measure",
        builtin_folder(),
    )
    return digest([path.read_text() for folder in folders for path in sorted(folder.rglob("*.py"))])


@dataclass(frozen=True)
class Job:
    work: Callable[[LocalExecutor], Any]
    options: Options
    archive: SuiteArchive
    variables: Mapping[str, str | None]
    """The sender's settings, and the variables that the program reads. None is one that the sender has not set."""
    views: tuple[Sequence[str], Sequence[str], Sequence[str]]
    """The folders of the sender's views, the paths that are writable, and the files that the program writes."""
    needs_senders_disk: bool
    code_version: str
    called_off: str
    """The name of an event that is set when nobody waits for the answer any more."""


@dataclass(frozen=True)
class Done:
    value: Any
    error: Exception | None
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


def _shell(job: Job) -> dict[str, str]:
    """Return this host's variables less those that Dask has set, with the sender's in their place."""
    of_dask = {
        name
        for key in ("environ", "pre-spawn-environ")
        for name in dask.config.get(f"distributed.nanny.{key}")
    }
    own = {
        n: v for n, v in os.environ.items() if not (n in of_dask or n.startswith("DASK_") or is_setting(n))
    }
    return {name: value for name, value in {**own, **job.variables}.items() if value is not None}


def _work(job: Job) -> Any:
    if job.code_version != code_version():
        raise UnreachableError("A worker has another version of jaxperf. Install the same one on every host.")
    with ExitStack() as stack:
        stack.enter_context(locked(cache_dir() / "locks" / "host"))
        suite, cwd = job.archive.suite, job.archive.cwd
        folders, writable, written = job.views
        if not job.needs_senders_disk:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jaxperf-suite-"))).resolve()
            suite, cwd = job.archive.unpack(folder)
            near = filter(lambda path: path.is_relative_to(job.archive.top), map(Path, written))
            folders = [str(folder)]
            written = [str(folder / path.relative_to(job.archive.top)) for path in near]
        stack.enter_context(chdir(cwd))
        executor = LocalExecutor(replace(job.options, writable=()), suite, _shell(job))
        executor.views = executor.views and Views(
            map(Path, folders), filter(os.path.exists, writable), written
        )
        executor.secrets.hide(
            {name: value for name, value in job.variables.items() if value and is_input(name)}
        )
        stack.enter_context(executor.at_work())
        return job.work(executor)


def perform(job: Job, seconds: float) -> Done:
    heard = BufferingHandler(1000)
    heard.setLevel(logging.INFO)
    log.setLevel(logging.INFO)
    log.addHandler(heard)
    value, errors = None, list[Exception]()
    try:
        with (
            deadline.limited_to(seconds, _clock_until(Event(job.called_off))),
            deadline.or_leave_open(errors, deadline.OutOfTime()),
        ):
            value = _work(job)
    except JaxperfError as error:
        errors.append(error)
    finally:
        log.removeHandler(heard)
    return Done(
        value, next(iter(errors), None), [(record.levelno, record.getMessage()) for record in heard.buffer]
    )
