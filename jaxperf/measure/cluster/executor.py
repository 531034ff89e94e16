"""The executor that splits trials by benchmark, and sends the parts to a cluster. A pair never leaves its host."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from jaxperf import deadline
from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.files import digest
from jaxperf.measure.cluster import jobs
from jaxperf.measure.cluster.hosts import Hosts
from jaxperf.measure.cluster.suite_archive import SuiteArchive
from jaxperf.measure.executor import Executor, Survey
from jaxperf.measure.local_executor import LocalExecutor
from jaxperf.measure.stopping import Tally
from jaxperf.measure.trial import Trial, spread
from jaxperf.progress import log, status
from jaxperf.records.model import TargetInfo
from jaxperf.suites.case import Case
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.suite import Suite
from jaxperf.targets.environments.shell import is_setting
from jaxperf.targets.spec import Spec


def _question(trial: Trial, case: Case) -> str:
    return digest([[spec.key for spec in trial.specs], trial.kind, trial.attempt, repr(trial.stop), case.key])


class ClusterExecutor(Executor):
    _hosts: Hosts

    @contextmanager
    def command(self, *question: object, revisits: bool = False) -> Iterator[None]:
        self._footprint = Footprint()
        self.use(self.suite)
        self._sent: dict[str, tuple[Trial, Future[jobs.Done]]] = {}
        self._said: set[str] = set()
        self._hosts = Hosts(str(self.options.cluster))
        # Jobs wait here, in their order, for a thread. Hosts that join later find work too.
        self._threads = ThreadPoolExecutor(2 * self.width)
        try:
            with closing(self._hosts), super().command(*question):
                yield
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    def use(self, suite: Suite) -> None:
        super().use(suite)
        self._archive = SuiteArchive.of(
            suite, self._footprint, self.views.folders if self.views else [str(Path.cwd())]
        )

    @property
    def width(self) -> int:
        return max(1, self._hosts.count())

    def _submit(self, specs: Sequence[Spec], work: Callable[[LocalExecutor], Any]) -> Future[jobs.Done]:
        names = self._footprint.variables | set(filter(is_setting, self.shell))
        job = jobs.Job(
            work,
            self.options,
            self._archive,
            {name: self.shell.get(name) for name in names},
            (self.views.folders, self.views.writable, list(self.views.written))
            if self.views
            else ((), (), ()),
            any(spec.needs_this_disk for spec in specs),
            jobs.code_version(),
            self._hosts.called_off,
        )
        return self._threads.submit(
            self._hosts.run, job, time.monotonic() + (deadline.remaining() or math.inf)
        )

    def _answer(self, future: Future[jobs.Done]) -> Any:
        done = future.result()
        for level, message in done.messages:
            if message not in self._said:
                self._said.add(message)
                log.log(level, message)
        if done.error:
            raise done.error
        return done.value

    def _call(self, specs: Sequence[Spec], work: Callable[[LocalExecutor], Any]) -> Any:
        return self._answer(self._submit(specs, work))

    def _seen_in_a_trial(self, specs: Sequence[Spec]) -> tuple[TargetInfo, ...] | None:
        """A trial that is on its way builds these anyway, and a job of their own would queue behind it."""
        for trial, future in list(self._sent.values()):
            for group in (group for group in trial.groups if tuple(specs) == group):
                with suppress(JaxperfError):
                    targets, rounds = self._answer(future)
                    places = [trial.specs.index(spec) for spec in group]
                    readings = (outcome.readings for outcomes in rounds.values() for outcome in outcomes)
                    if any(all(row[place].samples for place in places) for row in readings):
                        return targets if len(group) > 1 else (targets[places[0]],)
        return None

    def _prepare(self, specs: Sequence[Spec]) -> tuple[TargetInfo, ...]:
        return self._seen_in_a_trial(specs) or self._call(specs, partial(LocalExecutor.targets, specs=specs))

    def check(self, spec: Spec) -> None:
        if not self._seen_in_a_trial([spec]):
            self._call([spec], partial(LocalExecutor.check, spec=spec))

    def survey(self, specs: Sequence[Spec], for_history: bool = False, rehearse: bool = True) -> Survey:
        if self.suite.is_builtin:
            found: Survey = self._call(
                specs, partial(LocalExecutor.survey, specs=specs, for_history=for_history)
            )
            return found
        # Only this machine has the user's files and variables, so only here can a rehearsal show which are needed.
        local = LocalExecutor(self.options, self.suite, self.shell)
        local.views, local.secrets = self.views, self.secrets
        with local.at_work():
            found = local.survey([replace(spec, device="cpu") for spec in specs], for_history, rehearse)
        self.options = local.options
        self._footprint = self._footprint.joined(found.footprint)
        self.use(self.suite)
        return found if for_history or not rehearse else replace(found, targets=self.targets(specs))

    def _send(self, trial: Trial, cases: Sequence[Case], parts: int, tallies: Sequence[Tally] = ()) -> None:
        known = {tally.case.key: tally.rounds for tally in tallies}
        for part in spread([case for case in cases if _question(trial, case) not in self._sent], parts):
            piece = replace(trial, cases=part, among=trial.rows)
            future = self._submit(
                trial.specs, partial(LocalExecutor.further_rounds, trial=piece, known=known)
            )
            self._sent |= {_question(trial, case): (piece, future) for case in part}

    def anticipate(self, trials: Sequence[Trial]) -> None:
        with deadline.or_leave_open([]):
            for trial in trials:
                self._send(trial, trial.cases, max(1, self.width // len(trials)))

    def _measure(self, trial: Trial, key: str, tallies: list[Tally]) -> None:
        # A row for memory growth follows from its benchmark's rounds, so the host finds it again.
        unfinished = {tally.case.name for tally in tallies if tally.next_effort()}
        cases = [case for case in trial.cases if {case.name, case.growth().name} & unfinished]
        # More parts than hosts, as some take much longer than others.
        self._send(trial, cases, 2 * self.width, tallies)
        futures = {self._sent.pop(_question(trial, case))[1] for case in cases}
        try:
            for count, future in enumerate(as_completed(futures), 1):
                with deadline.or_leave_open([]):
                    targets, rounds = self._answer(future)
                    if trial.key(targets) != key:
                        raise UnreachableError(
                            "The hosts built different environments for one target. Give --python a version that "
                            "all of them have, and the same package index."
                        )
                    for case_key, outcomes in rounds.items():
                        for outcome in outcomes[len(self.journal.outcomes(f"{key} {case_key}")) :]:
                            self.journal.add(f"{key} {case_key}", outcome)
                status(f"{trial.title}: {count} of {len(futures)} parts are back from the cluster")
        finally:
            tallies[:] = self._tallies(trial, key, [])
        if any(tally.next_effort() for tally in tallies):
            raise deadline.OutOfTime
