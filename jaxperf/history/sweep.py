"""`run`: measures points of an axis into the history, in blocks, each interleaved with a common reference."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from jaxperf.deadline import or_leave_open
from jaxperf.errors import BuildError, JaxperfError, UnreachableError
from jaxperf.files import digest
from jaxperf.history import blocks
from jaxperf.history.curve import Curve
from jaxperf.history.series import History, Series
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import FixedRounds, UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.privacy import sealed, shown_settings
from jaxperf.progress import log
from jaxperf.records import ancestry, store
from jaxperf.records.legacy import same_code
from jaxperf.records.model import SeriesKey
from jaxperf.search.axes.axis import Axis
from jaxperf.suites.case import Case
from jaxperf.suites.footprint import Footprint
from jaxperf.targets.environments import cache
from jaxperf.targets.spec import Spec
from jaxperf.units import format_duration

_BLOCK = 7
_ENVIRONMENT_BYTES = 700_000_000
_LEAST_ROUNDS, _SPARE_ROUNDS = 2, 4


@dataclass(frozen=True)
class Plan:
    rounds: int | None = None
    """None leaves their number to each benchmark's noise."""
    shard: tuple[int, int] = (1, 1)
    reference: str | None = None
    again: bool = False
    confirm_budget: float = 900.0
    """Seconds for confirming steps below 1.5x, and for further rounds of uncertain points."""
    explain: float | None = None
    """Regressions of at least this ratio are explained."""

    def holds(self, case: Case) -> bool:
        """By name, so that a new benchmark moves no other, and a study's variants stay on one machine."""
        index, count = self.shard
        return int(digest(case.info.function), 16) % count == index - 1


def _with_projects(case: Case, spec: Spec) -> Case:
    """A rehearsal sees which modules of a --with project run. The rest of its wheel counts as a whole."""
    if not (contents := [extra.built for extra in spec.extras if extra.content]):
        return case
    return replace(
        case, info=replace(case.info, inputs=digest([case.info.inputs, contents]), edited=store.now())
    )


@dataclass
class Sweep:
    executor: Executor
    axis: Axis
    results: Path
    plan: Plan
    cases: list[Case] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Modules that could not be imported, and an index that could not be reached."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The points that could not be built or started, with the cause."""
    open: list[str] = field(default_factory=list)
    """What the time limit left undone."""
    unchecked: int = 0
    """How many jumps the budget left without a comparison."""
    footprint: Footprint = field(default_factory=Footprint)
    touched: set[str] = field(default_factory=set)
    """The points that this run has measured."""

    def __post_init__(self) -> None:
        self._history = History(results=self.results)
        self.key = self._key(self.axis)
        self.reference = self.axis.names[-1]
        self._unbuilt: set[str] = set()
        self._looked_at: set[tuple[str, str]] = set()

    def _key(self, axis: Axis) -> SeriesKey:
        spec = axis.specs[-1]
        # A release under a flag is not that release's history, and the machine's name shows it.
        settings = sorted(shown_settings(spec.variables).items())
        name = " ".join([self.executor.machine.name, *map("=".join, settings)])
        words = list(self.executor.options.script_args)
        setup = sealed(digest([spec.series_key, words])) if words else spec.series_key
        return SeriesKey(name, spec.device, spec.size, axis.info, setup)

    def take_up_its_jax(self, axis_on: Callable[[str], Axis]) -> None:
        """Where these points would start a series only for want of --jax, go on with the one that has it."""
        known = self._history.keys
        if self.key in known or self.executor.options.jax:
            return
        for key in (key for key in reversed(known) if replace(key, setup=self.key.setup) == self.key):
            if jax := dict(pairwise(known[key][-1].arguments)).get("--jax"):
                with suppress(JaxperfError):
                    if self._key(axis := axis_on(jax)) == key:
                        log.info(f"Going on with the history on jax {jax}. --jax starts another.")
                        self.axis, self.key = axis, key
                        return

    def series(self) -> Series | None:
        self._history.refresh()
        return self._history.series(self.key, self.axis.joinable())

    def curves(self, series: Series | None) -> dict[str, Curve]:
        """The curves that this sweep adds to: those of its benchmarks' present code, on this kind of hardware."""
        found = {}
        for case in self.cases:
            curve = series.curves.get(case.name) if series else None
            # A cluster's hardware is not known before it has measured.
            if curve and not self.executor.options.cluster:
                curve = curve.on(self.executor.machine)
            if curve and same_code(curve.benchmark, curve.started, case.info):
                found[case.name] = curve
        return found

    def trial(self, points: Sequence[str], cases: Iterable[Case], stop: FixedRounds | UntilVerdict) -> Trial:
        specs = self.axis.points(points, self.reference)
        return Trial(specs, tuple(cases), stop, "sweep" if isinstance(stop, FixedRounds) else "confirmation")

    def run(self, points: Sequence[str], cases: Iterable[Case], stop: FixedRounds | UntilVerdict) -> None:
        """Run a trial of these points, and add it to the history. Raises OutOfTime if it could not be finished."""
        is_sweep = isinstance(stop, FixedRounds)

        def keep(report: Report) -> None:
            # Unfinished points stay in the journal. Unfinished verdicts are kept too, and a later run settles them.
            if not report.record.rounds or (is_sweep and report.unfinished):
                return
            placed = zip(report.record.targets, points, strict=True)
            record = replace(
                report.record,
                targets=tuple(
                    replace(target, release=name, rank=self.axis.rank(name)) for target, name in placed
                ),
                arguments=self.axis.reader.arguments(),
                axis=self.key.axis,
                setup=self.key.setup,
                reference=self.reference if is_sweep and points[0] != self.reference else "",
            )
            for part in report.by_machine(record):
                store.save(replace(part, machine=replace(part.machine, name=self.key.machine)), self.results)
            self.touched.update(points)
            if not report.unfinished:
                self.executor.journal.clear()

        report = self.executor.run(self.trial(points, cases, stop), keep)
        known = {case.name for case in self.cases}
        self.cases += [case for case in report.cases if is_sweep and case.name not in known]
        report.finished()

    def _starts(self, name: str, reference: str) -> bool:
        if name in self._unbuilt:
            return False
        if name not in self.left_out:
            try:
                self.executor.check(self.axis.point(name, reference))
            except BuildError as error:
                log.warning(f"Leaving out {self.axis.info.package} {name}. {error}")
                self.left_out[name] = str(error)
                self.problems += [str(error)] * isinstance(error, UnreachableError)
                known = self.axis.ancestry()
                if known and self.axis.remembers_failures and not isinstance(error, UnreachableError):
                    ancestry.save_news(
                        replace(known, created=store.now(), unbuilt={self.key.setup: [name]}), self.results
                    )
        return name not in self.left_out

    def beside(self, name: str) -> str:
        """Return the point beside which this one is measured: the reference, or one that stands in for it."""
        candidates = dict.fromkeys([*self.axis.names, *self._history.points(self.key)])
        working = (one for one in candidates if one not in self.left_out)
        return self.axis.stand_in(name, self.reference, working) or self.reference

    def _choose_reference(self, series: Series | None) -> str:
        chosen = self.axis.name_of(self.plan.reference) if self.plan.reference else None
        if series and chosen and chosen not in self._history.points(self.key):
            raise JaxperfError(
                f"A new reference must be in the history already. First run {self.axis.info.prefix}{chosen}."
            )
        if chosen:
            return chosen
        if series and self._starts(series.reference, series.reference):
            return series.reference
        # Only a point that the history has can join new points to its curves.
        known = list(filter(set(self.axis.names).__contains__, series.releases)) if series else []
        candidates = reversed([*self.axis.wanted(())[1:], *known])
        return next((name for name in candidates if self._starts(name, name)), self.axis.names[0])

    def _list_cases(self) -> None:
        far = [
            name
            for name in [self.axis.far_end]
            if name != self.reference and self._starts(name, self.reference)
        ]
        specs = [self.axis.point(name, self.reference) for name in (self.reference, *far)]
        survey = self.executor.survey(specs, for_history=True)
        listing, self.footprint = survey.listing, survey.footprint
        self.cases = [_with_projects(case, specs[0]) for case in listing.cases if self.plan.holds(case)]
        for name, cause in listing.broken.items():
            log.warning(f"Leaving out {name}: {cause}")
            self.problems.append(cause)

    def _missing(self, series: Series | None) -> dict[str, set[str]]:
        """Return the points that curves lack, each with the names of those benchmarks."""
        curves, missing = {} if self.plan.again else self.curves(series), defaultdict(set)
        for case in self.cases:
            has = curves[case.name].points.keys() if case.name in curves else set[str]()
            for name in self.axis.wanted((has | self._unbuilt) - {self.reference}):
                if name not in has:
                    missing[name].add(case.name)
        return missing

    def _measure(self, missing: Mapping[str, set[str]]) -> None:
        most = 1 if self.executor.options.device == "gpu" else _BLOCK  # The sides share the GPU's memory.
        size = max(1, min(most, cache.size_cap() // _ENVIRONMENT_BYTES - 1))
        others = (name for name in self.axis.names if name in missing and name != self.reference)
        beside = {name: self.beside(name) for name in others}
        work = blocks.trials_for(missing, beside, self.reference, self.cases, size)
        sizes = [(len(block) + 1) * len(cases) for _, block, cases in work]
        options = self.executor.options
        rounds, spare = (self.plan.rounds, 0) if self.plan.rounds else (_LEAST_ROUNDS, _SPARE_ROUNDS)
        stop = FixedRounds(rounds, options.threshold, options.watch, spare)
        if self.executor.width > 1:
            self.executor.anticipate(
                [self.trial([anchor, *block], cases, stop) for anchor, block, cases in work]
            )
        started, checked = self.executor.clock(), set()
        points = [block or (self.reference,) for _, block, _ in work]
        for index, (anchor, block, cases) in enumerate(work):
            with or_leave_open(self.open, blocks.left_from(index, points)):
                working = [name for name in block if name in checked or self._starts(name, self.reference)]
                checked.update(working)
                if working or any(case.name in missing.get(self.reference, ()) for case in cases):
                    self.run([self.reference if anchor in self.left_out else anchor, *working], cases, stop)
            if self.open:
                return
            done = sum(sizes[: index + 1])
            left = format_duration((self.executor.clock() - started) * (sum(sizes) - done) / done)
            log.info(
                f"{done / sum(sizes):.0%} of the sweep is done" + f", about {left} left" * (done < sum(sizes))
            )

    def measure(self) -> None:
        """Measure what the history lacks, so that a sweep that was killed goes on where it stopped."""
        if known := self.axis.ancestry():
            ancestry.save_news(known, self.results)
        series = self.series()
        if known and self.axis.remembers_failures and not self.plan.again:
            self._unbuilt = set(self._history.ancestries[known.package].unbuilt.get(self.key.setup, ()))
        self.axis.start_at(next(iter(series.releases), None) if series else None)
        self.reference = self._choose_reference(series)
        self._list_cases()
        if series and not self.executor.options.cluster and not series.machine.is_like(self.executor.machine):
            log.info(
                f"This history was mostly measured on other hardware ({series.machine.processor}). "
                f"This machine ({self.executor.machine.processor}) gets curves of its own."
            )
        self._measure(self._missing(series))

    def look_closer(self) -> bool:
        """Measure some of the points that lie within confirmed steps. Returns whether there were any."""
        missing = defaultdict(set)
        for benchmark, curve in self.curves(self.series()).items():
            for step in curve.steps:
                passed_over = ChainMap[str, Any](curve.points, self.left_out, dict.fromkeys(self._unbuilt))
                for name in self.axis.within(step.before, step.after, passed_over):
                    # On a mixed cluster the point may have gone to the curve of other hardware.
                    if (name, benchmark) not in self._looked_at:
                        self._looked_at.add((name, benchmark))
                        missing[name].add(benchmark)
        if missing:
            log.info(f"Looking at {len(missing)} more commit{'s' * (len(missing) > 1)} within the steps")
            self._measure(missing)
        return bool(missing) and not self.open
