"""Gives each job a host to itself. Dask would fill every thread of every worker, and the timings would suffer."""

import os
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Client, Event, KilledWorker

from jaxperf.deadline import OutOfTime
from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.files import cache_dir
from jaxperf.measure.cluster.jobs import Done, Job, perform
from jaxperf.progress import log
from jaxperf.redact import without_credentials

_CONNECT_SECONDS = 5
_SECONDS_WITHOUT_WORKERS = 30.0
_ATTEMPTS = 3


class Hosts:
    def __init__(self, address: str) -> None:
        self._address = without_credentials(address)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise JaxperfError(
                f"No Dask scheduler answers at {self._address} ({without_credentials(str(error))}). Start one with "
                "`dask scheduler`, and give the address that it prints, such as tcp://HOST:8786."
            ) from None
        self.called_off = f"jaxperf-{uuid.uuid4().hex}"
        self._closed = threading.Event()
        self._busy: set[str] = set()
        self._change = threading.Condition()

    def _workers(self) -> dict[str, str]:
        """Map the address of each worker to its host."""
        return {worker: worker.rpartition(":")[0] for worker in self._client.nthreads()}

    def count(self) -> int:
        return len(set(self._workers().values()))

    def _sharing_our_disk(self, workers: list[str]) -> list[str]:
        with tempfile.NamedTemporaryFile(dir=cache_dir()) as mark:
            seen = self._client.run(os.path.exists, mark.name, workers=workers, on_error="ignore")
        if seen and not any(seen.values()):
            raise UnreachableError(
                "A commit, a wheel, a project or an environment on this machine can be measured only by workers "
                "that share its disk, and none does. Start a worker here, or leave out --cluster."
            )
        return [worker for worker, sees in seen.items() if sees]

    @contextmanager
    def _reserved(self, needs_our_disk: bool) -> Iterator[str]:
        """Reserve a host that runs no other trial, and give one of its workers."""
        last_seen = time.monotonic()
        with self._change:
            while True:
                if self._closed.is_set():
                    raise OutOfTime
                hosts = self._workers()
                able = self._sharing_our_disk(list(hosts)) if needs_our_disk and hosts else list(hosts)
                if worker := next((worker for worker in able if hosts[worker] not in self._busy), None):
                    break
                last_seen = time.monotonic() if hosts else last_seen
                if time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                    raise UnreachableError(
                        f"The cluster has no workers. Start one with `dask worker {self._address}`."
                    )
                self._change.wait(2)
            self._busy.add(hosts[worker])
        try:
            yield worker
        finally:
            with self._change:
                self._busy.remove(hosts[worker])
                self._change.notify()

    def _on(self, worker: str, job: Job, seconds: float) -> Done | None:
        """Run the job on this worker. Returns None if the worker died."""
        future = self._client.submit(perform, job, seconds, workers=[worker], pure=False)
        try:
            while not self._closed.wait(0.2) and worker in self._workers():
                # A result is lost if its worker dies before we have it.
                with suppress(TimeoutError, KilledWorker):
                    if future.done():
                        done: Done = future.result(timeout=30)
                        return done
            return None
        finally:
            future.cancel()

    def run(self, job: Job, end: float) -> Done:
        """`end` is when the command's time runs out, on the monotonic clock."""
        for _ in range(_ATTEMPTS):
            with self._reserved(job.needs_senders_disk) as worker:
                if time.monotonic() >= end:
                    raise OutOfTime
                try:
                    done = self._on(worker, job, min(end - time.monotonic(), 1e9))
                except Exception as error:
                    raise UnreachableError(
                        f"The cluster could not run a trial: {error!r}. Check that its scheduler is up, and that it "
                        "and every worker have this jaxperf installed."
                    ) from error
            if done:
                return done
            if not self._closed.is_set():
                log.warning(f"The worker {worker} died. Its trial runs again on another.")
        raise UnreachableError(
            f"{_ATTEMPTS} workers died on one trial. Look in their logs; the benchmark may need more memory."
        )

    def close(self) -> None:
        self._closed.set()
        with self._change:
            self._change.notify_all()
        if self._client.status == "running":
            Event(self.called_off, self._client).set()
        self._client.close()
