"""The executor that builds environments on this machine, and runs workers in them."""

import importlib.util
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from jaxperf.errors import JaxperfError
from jaxperf.files import digest
from jaxperf.measure.executor import Executor
from jaxperf.measure.local_workers import WORKER, ProcessSide
from jaxperf.measure.other_runs import warning_of_other_runs
from jaxperf.measure.parents import Parents
from jaxperf.measure.rounds import Outcome
from jaxperf.measure.trial import Trial
from jaxperf.measure.workers import Side
from jaxperf.options import Options
from jaxperf.probe.protocol import PROGRAMS
from jaxperf.records.model import TargetInfo
from jaxperf.suites.revisions import Edits, edits_for, refuse_in_place
from jaxperf.suites.suite import Suite
from jaxperf.targets.preparing import Target, prepare
from jaxperf.targets.spec import Spec

# Most verdicts take up to so many pairs, and a search has up to three sides in play.
_ROUNDS_KEPT = 7
_MOST_PARENTS = 3 * _ROUNDS_KEPT
_FREE_BYTES_FOR_A_PARENT = 400_000_000


def with_programs(target: Target, spec: Spec, folder: Path, twin: int = 0) -> Target:
    """Gives the side its own place for compiled programs. A GPU's compiler tunes by timing, so it gets none."""
    if spec.device != "cpu":
        return target
    own = folder / digest([spec.key, target.info.packages, twin])
    return replace(target, variables={**target.variables, PROGRAMS: str(own)})


class LocalExecutor(Executor):
    def __init__(
        self, options: Options, suite: Suite | None = None, shell: Mapping[str, str] = os.environ
    ) -> None:
        super().__init__(options, suite, shell)
        self._parents = Parents(WORKER)
        self._unforkable: set[tuple[Path, str]] = set()
        self._programs: Path | None = None
        self._ready: dict[tuple[str, ...], tuple[list[tuple[Target, Edits]], ExitStack]] = {}
        self._open = 0
        self._unannounced: ExitStack | None = None
        """The span of the current command, until that starts to load the machine."""

    def _prepared(self, specs: Sequence[Spec]) -> list[tuple[Target, Edits]]:
        """A search often asks for the same sides again, so the latest stay ready."""
        by_date = self.options.extras_by_date
        key = (
            *(spec.key + spec.label for spec in specs),
            *self.suite.tools,
            *self.suite.rivals,
            str(by_date),
        )
        if key not in self._ready:
            if not self.views:
                refuse_in_place(specs)
            results = Path(self.options.results or ".asv").resolve()
            with ExitStack() as leases:
                targets = prepare(specs, leases, self.suite.tools, self.shell, by_date)
                edits = [edits_for(spec, self.suite, results, leases) for spec in specs]
                self._ready[key] = list(zip(targets, edits, strict=True)), leases.pop_all()
        self._ready[key] = self._ready.pop(key)
        return self._ready[key][0]

    def _release(self, kept: int) -> None:
        while len(self._ready) > kept:
            self._ready.pop(next(iter(self._ready)))[1].close()

    @contextmanager
    def sides(self, specs: Sequence[Spec]) -> Iterator[Sequence[Side]]:
        if not self._open:
            self._release(kept=2)
        targets = self._prepared(specs)
        if command := self._unannounced:
            self._unannounced = None
            command.enter_context(warning_of_other_runs())
        sides, parents = [], self._parents if self.suite.may_import_jax else None
        for index, (spec, (target, edits)) in enumerate(zip(specs, targets, strict=True)):
            self.secrets.hide(spec.variables)
            twin = sum(other.key == spec.key for other in specs[:index])
            ready = with_programs(target, spec, self._programs, twin) if self._programs else target
            root = edits.rival.root if edits.rival else self.suite.root
            sides.append(
                ProcessSide(ready, root, parents, self._unforkable, twin, self.views, self.secrets, edits)
            )
        self._open += 1
        try:
            yield sides
        finally:
            self._open -= 1
            self._after_round()

    def _after_round(self) -> None:
        self._parents.rest(_ROUNDS_KEPT)

    def further_rounds(
        self, trial: Trial, known: Mapping[str, Sequence[Outcome]]
    ) -> tuple[tuple[TargetInfo, ...], dict[str, list[Outcome]]]:
        """Go on with a trial for another machine. Rounds come and go by the key of their case."""
        key = trial.key(targets := self._targets_of(trial))
        for case_key, outcomes in known.items():
            for outcome in outcomes:
                self.journal.add(f"{key} {case_key}", outcome)
        rounds = {case.key: self.journal.outcomes(f"{key} {case.key}") for case in self.run(trial).cases}
        return targets, {
            case_key: [replace(outcome, machine=outcome.machine or self.machine) for outcome in outcomes]
            for case_key, outcomes in rounds.items()
        }

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """For this span, its trials share their compiled programs, and any parents that are worth keeping."""
        room = psutil.virtual_memory().available // _FREE_BYTES_FOR_A_PARENT
        self._parents.kept = min(_MOST_PARENTS, room) if self._revisits else 0
        folder = tempfile.TemporaryDirectory(prefix="jaxperf-programs-", ignore_cleanup_errors=True)
        with folder, closing(self._parents), ExitStack() as self._unannounced:
            self._programs = Path(folder.name)
            try:
                yield
            finally:
                self._programs = None
                self._release(kept=0)
                if self.views:
                    self.views.close()

    @contextmanager
    def command(self, *question: object, revisits: bool = False) -> Iterator[None]:
        with super().command(*question, revisits=revisits), self.at_work():
            yield


def executor_for(options: Options, suite: Suite | None = None) -> Executor:
    if not options.cluster:
        return LocalExecutor(options, suite)
    if not importlib.util.find_spec("distributed"):
        raise JaxperfError(
            "--cluster needs Dask. Install jaxperf with it: pip install '.[cluster]' in the clone."
        )
    from jaxperf.measure.cluster.executor import ClusterExecutor

    return ClusterExecutor(options, suite)
