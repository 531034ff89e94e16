"""Measures releases into the history: in blocks, each interleaved with a common reference release."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jaxperf.environments import cache
from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import digest
from jaxperf.measure.discovery import check_sides
from jaxperf.measure.rounds import Effort, Rounds
from jaxperf.measure.session import Session
from jaxperf.measure.suite import Case
from jaxperf.measure.worker import Side
from jaxperf.progress import log
from jaxperf.records import store
from jaxperf.records.history import Series, load_history
from jaxperf.records.model import Reading, Record
from jaxperf.redact import public_settings
from jaxperf.versions.catalogue import catalogue
from jaxperf.versions.release import Release
from jaxperf.versions.specs import release_spec

_BLOCK = 7
_ENVIRONMENT_BYTES = 700_000_000
# A kill loses at most one record's worth of work.
_CASES_PER_RECORD = 30
_EFFORT = Effort(seconds=0.02, min_turns=4, slow_seconds=0.1)


@dataclass(frozen=True)
class Plan:
    rounds: int = 3
    shard: tuple[int, int] = (1, 1)
    reference: str | None = None
    again: bool = False
    confirm_budget: float = 900.0
    """Seconds for confirming steps below 1.5x."""

    def holds(self, case: Case) -> bool:
        """By name, so that a new benchmark moves no other, and a study's variants stay on one machine."""
        index, count = self.shard
        return int(digest(case.info.function), 16) % count == index - 1


def _chunks(items: Sequence[Case], most: int) -> list[Sequence[Case]]:
    count = -(-len(items) // most)
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


@dataclass
class Sweep:
    session: Session
    results: Path
    plan: Plan
    cases: list[Case] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Releases that could not be built, and modules that could not be imported."""

    def __post_init__(self) -> None:
        if settings := public_settings(dict(self.session.options.env)):
            # Its own curves: a release under a flag is not that release's history.
            name = " ".join([self.session.machine.name, *map("=".join, sorted(settings.items()))])
            self.session.machine = replace(self.session.machine, name=name)

    def series(self) -> Series | None:
        options = self.session.options
        key = (self.session.machine.name, options.device, options.size)
        return next(
            (s for s in load_history(self.results) if (s.machine.name, s.device, s.size) == key), None
        )

    def save(self, record: Record) -> None:
        targets = tuple(replace(target, release=target.jax) for target in record.targets)
        store.save(replace(record, targets=targets), self.results)

    def releases(self, spelling: str) -> list[Release]:
        if spelling.lower() != "new":
            return catalogue().select(spelling)
        series = self.series()
        return catalogue().between(next(iter(series.releases)) if series else "", "latest")

    def _reference(self, releases: Sequence[Release], series: Series | None) -> Release:
        chosen = catalogue().find(self.plan.reference) if self.plan.reference else None
        if not series:
            return chosen or releases[-1]
        if chosen and chosen.version not in series.releases:
            raise JaxperfError(f"A new reference must be in the history already. First run {chosen.version}.")
        return chosen or catalogue().find(series.reference)

    @contextmanager
    def _working_sides(self, releases: Sequence[Release]) -> Iterator[list[Side]]:
        """Each release on its own Python and extras. One that cannot run is reported and left out."""
        with ExitStack() as leases:
            sides = []
            for release in releases:
                try:
                    side = leases.enter_context(self.session.sides(release_spec(release)))
                    check_sides(side)
                    sides += side
                except BuildError as error:
                    if str(error) not in self.problems:
                        log.warning(f"Leaving out jax {release.version}. {error}")
                        self.problems.append(str(error))
            yield sides

    def _missing(self, releases: Sequence[Release], series: Series | None) -> dict[str, list[Case]]:
        def is_measured(case: Case, release: Release) -> bool:
            curve = series.curves.get(case.name) if series and not self.plan.again else None
            return bool(
                curve and curve.benchmark.version == case.info.version and release.version in curve.points
            )

        missing = {r.version: [case for case in self.cases if not is_measured(case, r)] for r in releases}
        return {version: cases for version, cases in missing.items() if cases}

    def _measure(self, sides: list[Side], cases: Sequence[Case], heading: str) -> None:
        rounds = Rounds(sides, _EFFORT, needs_all=False)
        readings: dict[str, list[list[Reading]]] = {case.name: [] for case in cases}
        for number in range(self.plan.rounds):
            for outcome in rounds.run(cases, f"{heading}, round {number + 1}"):
                readings[outcome.case.name].append(outcome.readings)
        self.save(self.session.record("sweep", sides, cases, readings))

    def _discover(self, anchor: list[Side], oldest: Sequence[Release]) -> None:
        # On the oldest too: an API that the benchmarks use may be gone from the reference.
        with self._working_sides(oldest) as others:
            listing = self.session.listing([*anchor, *others])
        self.cases = [case for case in listing.cases if self.plan.holds(case)]
        for name, cause in listing.broken.items():
            log.warning(f"Leaving out {name}: {cause}")
            self.problems.append(cause)

    def measure(self, releases: Sequence[Release]) -> None:
        """Measure what the history lacks, so that a sweep that was killed goes on where it stopped."""
        series = self.series()
        reference = self._reference(releases, series)
        with self.session.sides(release_spec(reference)) as anchor:
            self._discover(anchor, [release for release in releases[:1] if release != reference])
            missing = self._missing(releases, series)
            size = max(1, min(_BLOCK, cache.size_cap() // _ENVIRONMENT_BYTES - 1))
            others = sorted(missing.keys() - {reference.version}, key=Version)
            blocks = [others[start : start + size] for start in range(0, len(others), size)] or [[]]
            work = []
            for block in blocks:
                needed = [*block, reference.version] if block is blocks[0] else block
                names = {case.name for version in needed for case in missing.get(version, [])}
                work.append((block, [case for case in self.cases if case.name in names]))
            self._measure_blocks(anchor, [(block, cases) for block, cases in work if cases])

    def _measure_blocks(self, anchor: list[Side], work: list[tuple[list[str], list[Case]]]) -> None:
        total = sum((len(block) + 1) * len(cases) for block, cases in work)
        started, done = time.monotonic(), 0
        for block, cases in work:
            with self._working_sides([catalogue().find(version) for version in block]) as sides:
                heading = f"jax {' to '.join(dict.fromkeys(block[:1] + block[-1:])) or anchor[0].info.label}"
                for chunk in _chunks(cases, _CASES_PER_RECORD):
                    self._measure([*anchor, *sides], chunk, heading)
                    done += (len(block) + 1) * len(chunk)
                    minutes = (time.monotonic() - started) * (total - done) / done / 60
                    log.info(
                        f"{heading}: {done / total:.0%} of the sweep is done, about {minutes:.0f} min left"
                    )
