"""Finds a suite's cases on the sides: lists them, picks those that -b asks for, rehearses them and keys them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from jaxperf.errors import BuildError
from jaxperf.files import write_atomically
from jaxperf.judge.judgement import on_sides
from jaxperf.measure import rehearsal
from jaxperf.measure.rehearsal import Performance
from jaxperf.measure.scrubbing import Secrets
from jaxperf.measure.workers import Lineage, Side, Workers, is_a_crash
from jaxperf.probe.forms.form import stem_of
from jaxperf.probe.forms.program import ProgramForm
from jaxperf.probe.protocol import Address
from jaxperf.progress import RowSoFar, log, standings, status
from jaxperf.records.model import Result
from jaxperf.redact import public
from jaxperf.suites.case import Case, Listing
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.inputs import Inputs
from jaxperf.suites.listing import list_cases
from jaxperf.suites.program_rows import step_name, whole_rows
from jaxperf.suites.selection import (
    NoMatch,
    matching,
    select,
    without_files,
    without_rows,
    without_unmatched_files,
)
from jaxperf.suites.stopped import STOPPED
from jaxperf.suites.suite import Suite, SuiteFile
from jaxperf.targets.environments.views import Views

IMPORT_TIMEOUT = 120.0


def identify(workers: Workers, sides: Sequence[Side]) -> None:
    """Raise BuildError unless JAX starts on every side."""
    unproven = [
        index for index, side in enumerate(sides) if not (side.start_mark and side.start_mark.exists())
    ]
    for index, reply in workers.ask(unproven, IMPORT_TIMEOUT, {"do": "identify"}).items():
        if "failed" in reply:
            info = sides[index].info
            raise BuildError(
                f"{'jax ' * (info.label == info.jax)}{info.label} does not start: {reply['failed'].rstrip('.')}. "
                "Check any --env settings; if the environment is damaged, `jaxperf cache prune --all` removes it."
            )
        if mark := sides[index].start_mark:
            with suppress(OSError):
                write_atomically(mark, "true")
        workers.dismiss(index)  # It has imported JAX, and the user's file may have to set a variable first.


def _is_one_piece(entry: SuiteFile) -> bool:
    """Statements that a program times before it crashes still have their verdicts."""
    return isinstance(entry.form, ProgramForm) and not entry.form.times_itself(entry.address)


def _show_pace(name: str, paces: dict[int, float], side: int, seconds: float) -> None:
    """Show a first estimate of the step, once both sides have told theirs."""
    paces[side] = seconds
    if paces.keys() == {0, 1}:
        estimate = Result(name, "unsure", "seconds", paces[1] / paces[0], base=paces[0], head=paces[1])
        standings([RowSoFar(estimate, is_final=False)])


@dataclass
class Surveyor:
    suite: Suite
    sides: Sequence[Side]
    secrets: Secrets
    variables: Mapping[str, str]
    """Those of the shell that reach the program."""
    views: Views | None
    """None where the program runs in place."""
    for_history: bool
    on_gpu: bool
    keeps_parents: bool
    varying: set[str]
    """The files that change along the history."""
    changed_files: Sequence[str] = ()
    vital: Collection[int] = ()
    """The sides whose crash ends a script's rehearsal, and fails its rows."""
    names: Sequence[str] = ()
    """What the sides are called."""
    footprint: Footprint = field(default_factory=Footprint)
    """All that any case was seen to use."""
    lone_failures: int = 0
    """How many files and rows failed on some sides and not on all."""
    has_failures: bool = False
    _discoveries: dict[tuple[str, str], Performance] = field(default_factory=dict)

    def _learn(self, found: Performance) -> Performance:
        self.footprint = self.footprint.joined(found.footprint)
        self.lone_failures += sum(0 < len(sides) < len(self.sides) for sides in found.failures.values())
        self.has_failures |= any(found.failures.values())
        return found

    def _discover(self, shared: Workers, entry: SuiteFile) -> Performance:
        status(f"Rehearsing {entry.address['file'] or entry.address['module']}")
        timeout = max(self.suite.timeout or entry.form.timeout, IMPORT_TIMEOUT)
        address: Address = {**entry.address, "rehearse": not self.suite.is_builtin}

        if self.changed_files:
            address["changed_files"] = list(self.changed_files)

        def alone() -> Performance:
            vital = self.vital if _is_one_piece(entry) else ()
            on_pace = partial(_show_pace, step_name(stem_of(entry.address)), {}) if vital else None
            with Workers(self.sides, vital=vital, on_pace=on_pace) as workers:
                return rehearsal.discover(workers, len(self.sides), address, timeout)

        if not entry.form.discovery_runs_code:
            found = rehearsal.discover(shared, len(self.sides), address, timeout)
            # A file that failed may need to set a flag before JAX starts.
            found = found if all("rows" in reply for reply in found.replies) else alone()
        elif entry.form.rows_are_independent:
            found = rehearsal.after_downloads(alone, self.views)
        else:
            found = rehearsal.with_lasting_state(alone, self.views)
        self._discoveries[entry.address["file"], entry.address["form"]] = found
        return self._learn(found)

    def _crash_of(self, entry: SuiteFile) -> str:
        """Return how a script crashed on a vital side, if it did."""
        found = self._discoveries.get((entry.address["file"], entry.address["form"]))
        if not (
            found and _is_one_piece(entry) and any(is_a_crash(found.replies[side]) for side in self.vital)
        ):
            return ""
        return "; ".join(on_sides(self.names, [public(reply.get("failed", "")) for reply in found.replies]))

    def _listed(self, suite: Suite) -> Listing:
        with Workers(self.sides) as workers:
            identify(workers, self.sides)
            listing = list_cases(
                suite, lambda entry: self._discover(workers, entry).replies, self.secrets.masked, self.on_gpu
            )
        crashes = {case.name: self._crash_of(listing.origin(case)[0]) for case in listing.cases}
        listing.cases = [case for case in listing.cases if not crashes[case.name]]
        listing.broken |= {name: crash for name, crash in crashes.items() if crash}
        return listing

    def _run_whole(self, everything: Listing, patterns: Sequence[str]) -> list[SuiteFile]:
        """Return the reading in which a stopped program runs to its end, if -b asks for a row that needs that."""
        stopped = {
            entry.address["file"]: entry
            for entry, row in everything.origins.values()
            if row.get("group") == STOPPED
        }
        return [
            replace(entry, address=entry.address | {"loop": "none"})
            for entry in stopped.values()
            if any(
                matching(pattern, [row["function"] for row in whole_rows(entry.address)])
                for pattern in patterns
            )
        ]

    def listings(self, patterns: Sequence[str], excluded: Collection[str]) -> tuple[Listing, Listing]:
        """Return all cases, and the chosen ones. Where a file has several readings, -b says which was meant."""
        suite = without_unmatched_files(without_files(self.suite, excluded), patterns)
        everything = without_rows(self._listed(suite), excluded)
        try:
            return everything, select(everything, patterns)
        except NoMatch:
            for entry in (*self.suite.others, *self._run_whole(everything, patterns)):
                try:
                    other = self._listed(replace(self.suite, entries=(entry,)))
                    chosen = select(other, patterns)
                except NoMatch:
                    continue
                log.info(f"Reading it as {entry.form.title} after all, as that has the rows named by -b")
                return other, chosen
            raise

    def _performance(self, entry: SuiteFile, cases: Sequence[Case], may_fork: bool) -> Performance:
        is_one_run = not entry.form.rows_are_independent
        if is_one_run and (
            whole_run := self._discoveries.get((entry.address["file"], entry.address["form"]))
        ):
            return whole_run
        lineage = Lineage("", 0) if may_fork or self.keeps_parents else None
        found = rehearsal.with_lasting_state(
            partial(rehearsal.play, self.sides, cases, lineage, is_one_run), self.views
        )
        return self._learn(found)

    def rehearsed(self, everything: Listing, chosen: Listing) -> Listing:
        """Return the chosen cases with their keys. One whose state outlasts its process is broken."""
        groups: dict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in chosen.cases:
            entry, _ = chosen.origin(case)
            # A curve's key must not depend on which other rows were chosen, and ran in the same process.
            part = (case.name if self.for_history else case.group) if entry.form.rows_are_independent else ""
            groups[entry.address["file"], part].append(case)
        keyed, broken = {}, dict(chosen.broken)
        for cases in groups.values():
            entry, _ = chosen.origin(cases[0])
            whole = [case for case in everything.cases if everything.origin(case)[0] is entry]
            found = self._performance(
                entry, cases if entry.form.rows_are_independent else whole, len(groups) > 1
            )
            inputs = Inputs(
                found.footprint, entry, self.suite.root, self.variables, found.outputs, self.varying
            )
            for case in cases:
                if found.lasting_state:
                    broken[case.name] = self.secrets.scrub(public(found.lasting_state))
                else:
                    keyed[case.name] = inputs.keyed(case, chosen.origin(case)[1], self.for_history)
        return replace(
            chosen, cases=[keyed[case.name] for case in chosen.cases if case.name in keyed], broken=broken
        )
