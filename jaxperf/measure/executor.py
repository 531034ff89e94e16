"""Runs trials. It owns the workers and the journal; a subclass says where the sides come from."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from jaxperf import deadline
from jaxperf.errors import BuildError
from jaxperf.files import digest
from jaxperf.measure.efforts import Untimed
from jaxperf.measure.journal import Journal, journal_for
from jaxperf.measure.rounds import Rounds
from jaxperf.measure.scrubbing import Secrets
from jaxperf.measure.shortcuts import Shortcuts
from jaxperf.measure.stopping import (
    FixedRounds,
    FixedTally,
    PairedTally,
    Tally,
    UntilVerdict,
    share_the_error_rate,
)
from jaxperf.measure.surveying import Surveyor, identify
from jaxperf.measure.trial import Report, Trial
from jaxperf.measure.unmeasured import changed_files
from jaxperf.measure.workers import Side, Workers
from jaxperf.options import Options
from jaxperf.probe.programs import package_root
from jaxperf.progress import STATUS, RowSoFar, log, standings, status
from jaxperf.project import SETTINGS
from jaxperf.records import store
from jaxperf.records.model import Record, TargetInfo
from jaxperf.suites.case import Case, Listing
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.revisions import varying
from jaxperf.suites.rivals import open_programs
from jaxperf.suites.suite import Suite
from jaxperf.targets.environments.machine import this_machine
from jaxperf.targets.environments.shell import settings_of
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.environments.views import Views, with_its_repository
from jaxperf.targets.revisions.pins import refuse_unseen_moves
from jaxperf.targets.revisions.tree import refuse_lost_submodules
from jaxperf.targets.spec import Spec
from jaxperf.units import a_few, format_duration


@dataclass(frozen=True)
class Survey:
    targets: tuple[TargetInfo, ...]
    listing: Listing
    footprint: Footprint
    """All that the rehearsal saw the chosen benchmarks use."""
    lone_failures: int = 0
    """How many of its programs failed on some sides and not on all."""
    has_failures: bool = False
    """Whether anything failed, or was left unrehearsed, on any side."""


def _names_of_sides(specs: Sequence[Spec]) -> Sequence[str]:
    labels = [spec.label for spec in specs]
    is_telling = len(set(labels)) > 1 and not any("/" in label for label in labels)
    return labels if is_telling or len(labels) > 2 else ("base", "head")


def _vital_sides(specs: Sequence[Spec]) -> Sequence[int]:
    """Between two revisions, a program that only head can run is new, and head must show that it can."""
    return [1] if all(spec.revision for spec in specs) else [0, 1]


def _show_progress(heading: str, tallies: Sequence[Tally], case: Case) -> None:
    """A benchmark's first round is unlike its later ones, so its latest stands for those to come."""
    if not log.isEnabledFor(STATUS):
        return
    if costs := [tally.outcomes[-1].seconds for tally in tallies if tally.outcomes]:
        usual, rounds = fmean(costs), [tally.rounds_left() for tally in tallies]
        each = (tally.outcomes[-1].seconds if tally.outcomes else usual for tally in tallies)
        left = format_duration(sum(count * cost for count, cost in zip(rounds, each, strict=True)))
        heading += f", {rounds.count(0)} of {len(tallies)} done, about {left} left"
    status(f"{heading}: {case.name}")


def _show_standings(trial: Trial, tallies: Sequence[Tally]) -> None:
    if trial.is_shown and log.isEnabledFor(STATUS):
        paired = [tally for tally in tallies if isinstance(tally, PairedTally)]
        paired.sort(key=lambda tally: (tally.case.rank is None, tally.case.rank or 0))
        standings([RowSoFar(tally.estimate(), tally.has_its_verdict) for tally in paired])


def _folders_of(suite: Suite) -> list[Path]:
    """Return the folders in which a program looks for its own files, by a relative path or through `__file__`."""
    homes = {
        Path.cwd(),
        suite.root,
        *(package_root(entry.source.path) for entry in suite.files if entry.source),
    }
    return [folder for home in homes for folder in with_its_repository(home)]


class Executor:
    def __init__(
        self, options: Options, suite: Suite | None = None, shell: Mapping[str, str] = os.environ
    ) -> None:
        self._users_suite: Suite | None = None
        self.suite = suite or open_programs(options)
        if options.compile_for:
            self.suite = self.suite.to_compile()
        # The built-in benchmarks are no program of the user's, and their history must not depend on a shell.
        inherited = {} if self.suite.is_builtin else settings_of(shell)
        self.options = replace(options, env=merged(inherited, options.env))
        self.shell = shell
        self.secrets = Secrets(options, shell)
        is_viewed = not (options.in_place or self.suite.is_builtin)
        self.views = Views(_folders_of(self.suite), options.writable) if is_viewed else None
        self.machine = this_machine(options.machine, options.device)
        self.journal = Journal()
        self._targets: dict[tuple[str, ...], tuple[TargetInfo, ...]] = {}
        self._revisits = False
        self._shortcuts = Shortcuts()
        self.stops_at_a_crash = False
        """Whether a script that crashes on one side is given up at once, with its rows failed."""

    def sides(self, specs: Sequence[Spec]) -> AbstractContextManager[Sequence[Side]]:
        """Sides that are ready to start workers. Raises BuildError for a spec that cannot be had."""
        raise NotImplementedError

    def _after_round(self) -> None:
        """Called between rounds, when no worker is running."""

    @property
    def width(self) -> int:
        """How many trials it can run at once."""
        return 1

    def anticipate(self, trials: Sequence[Trial]) -> None:
        """These are likely to be run next. An executor with hosts to spare starts on them."""

    def use(self, suite: Suite) -> None:
        """Later trials are of this suite, which the command has made itself. -b does not choose among its rows."""
        self._users_suite = self._users_suite or self.suite
        self.suite = suite

    @property
    def _patterns(self) -> Sequence[str]:
        return self.options.patterns if self._users_suite in (None, self.suite) else ()

    def clock(self) -> float:
        return time.monotonic()

    @contextmanager
    def command(self, *question: object, revisits: bool = False) -> Iterator[None]:
        """The span of one command. Unless it ends by itself and in time, the next that asks the same goes on.

        With `revisits` its trials come back to the same sides, so it pays to keep those ready.
        """
        self._revisits = revisits
        options = repr(replace(self.options, time_limit=None, cluster=None))
        key = digest([question, options, str(Path.cwd()), asdict(self.machine)])
        for remark in self.suite.remarks():
            log.info(remark)
        if self.options.exclude:
            log.warning(f"Not measured, as `exclude` in {SETTINGS} names them: {a_few(self.options.exclude)}")
        with (
            deadline.limited_to(self.options.time_limit, self.clock) as limit,
            journal_for(key) as self.journal,
        ):
            yield
            if not limit.was_reached:
                self.journal.clear()

    @contextmanager
    def _opened(self, specs: Sequence[Spec]) -> Iterator[Sequence[Side]]:
        with self.sides(specs) as sides:
            self._targets[tuple(spec.key for spec in specs)] = tuple(side.info for side in sides)
            yield sides

    def _prepare(self, specs: Sequence[Spec]) -> tuple[TargetInfo, ...]:
        with self._opened(specs) as sides:
            return tuple(side.info for side in sides)

    def targets(self, specs: Sequence[Spec]) -> tuple[TargetInfo, ...]:
        """The versions and packages that the specs resolve to when they are prepared together."""
        if (key := tuple(spec.key for spec in specs)) not in self._targets:
            self._targets[key] = self._prepare(specs)
        return self._targets[key]

    def check(self, spec: Spec) -> None:
        """Raises BuildError unless it can be built and JAX starts in it."""
        with self._opened([spec]) as sides, Workers(sides) as workers:
            identify(workers, sides)

    def _choose_extras(self, by_date: bool) -> None:
        self.options = replace(self.options, extras_by_date=by_date)
        self._targets.clear()

    def survey(self, specs: Sequence[Spec], for_history: bool = False, rehearse: bool = True) -> Survey:
        """Return the chosen benchmarks that any of the specs has. For a history, each spec is prepared on its own."""
        if len(revisions := [spec.revision for spec in specs if spec.revision]) == 2 and not for_history:
            refuse_lost_submodules(*(revision.tree for revision in revisions))
            refuse_unseen_moves(revisions, [target.packages for target in self.targets(specs)])
        found = self._survey(specs, for_history, rehearse)
        if found.lone_failures and not for_history and not self.options.extras_by_date:
            self._choose_extras(by_date=True)
            with suppress(BuildError):
                if [one.packages for one in self.targets(specs)] != [one.packages for one in found.targets]:
                    log.info("Trying again, with the extra packages of each side's own date")
                    if (again := self._survey(specs, False, rehearse)).lone_failures < found.lone_failures:
                        return again
            self._choose_extras(by_date=False)
        return found

    def _survey(self, specs: Sequence[Spec], for_history: bool, rehearse: bool) -> Survey:
        overruled = set.intersection(*(set(spec.variables) for spec in specs))
        variables = {name: value for name, value in self.shell.items() if name not in overruled}
        with ExitStack() as stack:
            groups = [[spec] for spec in specs] if for_history else [specs]
            sides = [side for group in groups for side in stack.enter_context(self._opened(group))]
            surveyor = Surveyor(
                self.suite,
                sides,
                self.secrets,
                variables,
                self.views,
                for_history,
                self.options.device == "gpu",
                self._revisits,
                varying(specs, self.suite) if for_history else set(),
                changed_files=() if for_history else list(changed_files(specs, self.suite.root)),
                vital=_vital_sides(specs) if self.stops_at_a_crash else (),
                names=_names_of_sides(specs),
            )
            everything, listing = surveyor.listings(self._patterns, self.options.exclude)
            unseen: list[bool] = []
            if rehearse and not self.suite.is_builtin:
                with deadline.or_leave_open(unseen, True):  # The trial that follows names what is open.
                    listing = surveyor.rehearsed(everything, listing)
        has_failures = bool(unseen or listing.broken or surveyor.has_failures)
        if len(listing.cases) > 10:
            log.info(f"{len(listing.cases)} benchmarks. --list shows them, and -b chooses among them.")
        return Survey(
            tuple(side.info for side in sides),
            listing,
            surveyor.footprint,
            surveyor.lone_failures,
            has_failures,
        )

    def _tallies(self, trial: Trial, key: str, known: Sequence[Tally]) -> list[Tally]:
        """A tally for each case, and after it one for any row that it calls for, with what the journal has."""
        names = _names_of_sides(trial.specs)
        chosen = {case.name for case in trial.cases}
        made = {tally.case.name: tally for tally in known}

        def tally_of(case: Case) -> Tally:
            if case.name not in made:
                stop = replace(trial.stop, watch=0) if case.watched_by in chosen else trial.stop
                made[case.name] = (
                    FixedTally(case, stop, trial.rows)
                    if isinstance(stop, FixedRounds)
                    else PairedTally(case, stop, trial.rows, names)
                )
                for outcome in self.journal.outcomes(f"{key} {case.key}"):
                    made[case.name].add(outcome)
            return made[case.name]

        cases = (row for case in trial.cases for row in (case, tally_of(case).companion()) if row)
        tallies = list({case.name: tally_of(case) for case in cases}.values())
        if isinstance(trial.stop, UntilVerdict):
            share_the_error_rate(tallies, trial.stop, trial.rows)
        return tallies

    def _measure(self, trial: Trial, key: str, tallies: list[Tally]) -> None:
        with ExitStack() as stack:
            sides = [side for group in trial.groups for side in stack.enter_context(self._opened(group))]
            rounds = Rounds(sides, trial.is_paired, self._shortcuts, trial.attempt, self._revisits)
            number = -1
            _show_standings(trial, tallies)
            while work := [(tally.case, effort) for tally in tallies if (effort := tally.next_effort())]:
                by_name = {tally.case.name: tally for tally in tallies}
                # Checks of the outputs change no verdict, and can share their processes if they all come last.
                timed = [case for case, effort in work if not isinstance(effort, Untimed)]
                first = self._shortcuts.to_measure_first(timed, sides, trial.is_paired, trial.is_shown)
                work = [(case, effort) for case, effort in work if case.name in first] or work
                number = max(number + 1, *(len(by_name[case.name].outcomes) for case, _ in work))
                heading = f"{trial.title}, {'pair' if trial.is_paired else 'round'} {number + 1}"
                for case, outcome in rounds.run(work, number, partial(_show_progress, heading, tallies)):
                    by_name[case.name].add(outcome)
                    self.journal.add(f"{key} {case.key}", outcome)
                    _show_standings(trial, tallies)
                self._after_round()
                tallies[:] = self._tallies(trial, key, tallies)
                _show_standings(trial, tallies)

    def _report(self, trial: Trial, targets: Sequence[TargetInfo], tallies: Sequence[Tally]) -> Report:
        sampled = [tally for tally in tallies if tally.outcomes]
        machines = {tally.case.name: far for tally in sampled if (far := tally.outcomes[-1].machine)}
        record = Record(
            kind=trial.kind,
            created=store.now(),
            machine=next(iter(machines.values()), self.machine),
            targets=tuple(targets),
            benchmarks=tuple(tally.case.info for tally in sampled),
            rounds={
                tally.case.name: [list(outcome.readings) for outcome in tally.outcomes] for tally in sampled
            },
            results=tuple(result for tally in tallies if (result := tally.result())),
            size=self.options.size,
            threshold=trial.stop.threshold,
            among=trial.rows,
        )
        printed = [outcome.printed for tally in sampled for outcome in tally.outcomes if any(outcome.printed)]
        unfinished = tuple(tally.case.name for tally in tallies if tally.next_effort())
        cases = tuple(tally.case for tally in tallies)
        findings = {tally.case.name: [outcome.findings for outcome in tally.outcomes] for tally in sampled}
        agreements = {tally.case.name: tally.agreement() for tally in sampled}
        passes = {
            tally.case.name: most for tally in sampled if (most := max(one.passes for one in tally.rounds))
        }
        return Report(
            record,
            cases,
            unfinished,
            printed[-1] if printed else ("", ""),
            machines,
            findings,
            agreements,
            passes,
        )

    def _targets_of(self, trial: Trial) -> tuple[TargetInfo, ...]:
        return tuple(target for group in trial.groups for target in self.targets(group))

    def run(self, trial: Trial, keep: Callable[[Report], None] = lambda report: None) -> Report:
        """Measure what the journal lacks. At the time limit it returns what it has.

        `keep` gets the report too, and does so even if Ctrl-C ends the trial.
        """
        targets = self._targets_of(trial)
        key = trial.key(targets)
        tallies = self._tallies(trial, key, [])
        try:
            if any(tally.next_effort() for tally in tallies):
                with deadline.or_leave_open([]):  # The report names what is open.
                    self._measure(trial, key, tallies)
        finally:
            keep(report := self._report(trial, targets, tallies))
        return report
