"""`tune`: the fastest release and settings for one benchmark.

Many candidates get a pair or two each, so the best of them looks better than it is. Only fresh pairs are reported.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from jaxperf.deadline import or_leave_open
from jaxperf.errors import BuildError, UnreachableError
from jaxperf.explain import phases
from jaxperf.explain.advice.advising import Advisor
from jaxperf.explain.advice.reading import Advice
from jaxperf.explain.settings import Setting, settings_for
from jaxperf.explain.slowest import Crashes, slowest_time, whole_program
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import PAIRS_FOR_ALL, FixedRounds, UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.progress import log
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.axes import axis_spelled
from jaxperf.search.bisection import Attempt
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.case import Case
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec

# Compile time and memory are shown beside the verdict, and get none of their own.
_PAIRS_FOR_COSTS = 2
_MOST_FINALISTS = 3
# A pitfall with more than this share of the time costs more than all that flags act on.
_DWARFING = 0.5
# If a crash comes in half of all processes, so many fail untuned and then run with a setting one time in 1,000.
_RUNS_FOR_A_CURE = 5


@dataclass(frozen=True)
class Candidate:
    untuned: Spec
    settings: tuple[Setting, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return merged(*(setting.variables for setting in self.settings))

    @property
    def spec(self) -> Spec:
        return replace(self.untuned, variables=merged(self.untuned.variables, self.variables))


@dataclass(frozen=True)
class Placing:
    candidate: Candidate
    target: TargetInfo | None
    result: Result
    changes_results: bool = False
    compile_ratio: float | None = None
    memory_ratio: float | None = None
    compile_seconds: float | None = None
    memory_bytes: float | None = None
    cures: bool = False
    """It runs where the first release crashes."""


@dataclass
class Tuning:
    name: str
    first: Placing
    """The first release named, untuned. Every ratio of the ranking is against it."""
    ranking: list[Placing] = field(default_factory=list)
    screened: list[Placing] = field(default_factory=list)
    """Each setting's first look, against its own release untuned."""
    notes: list[str] = field(default_factory=list)
    open: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    move_to: Placing | None = None
    """Of several releases: the newest that is no slower than the first and gives its results, at its best."""

    @property
    def best(self) -> Placing:
        fit = (e for e in self.ranking if (e.cures or e.result.verdict == "faster") and not e.changes_results)
        return next(fit, self.first)


@dataclass
class _Tuner:
    found: Tuning
    inquiry: Inquiry

    @property
    def _promising(self) -> float:
        return -math.log(self.inquiry.stop.threshold) / 2

    def _look(self, old: Candidate, new: Candidate) -> Placing:
        result = self.inquiry.race(old.spec, new.spec, self._promising)
        if result.pairs == 1 and result.may_beat(self._promising):  # It takes two pairs to compare results.
            result = self.inquiry.compare(old.spec, new.spec, pause=2)
        differs = bool(result.outputs_differ) or any(setting.changes_results for setting in new.settings)
        return Placing(new, None, result, differs)

    def _winners(self, untuned: Spec) -> list[Placing]:
        (target,) = self.inquiry.executor.targets([untuned])
        fitting = settings_for(target.jax, untuned.device)
        looks = []
        for count, setting in enumerate(fitting, 1):
            log.info(f"{untuned.label}: trying {count} of {len(fitting)}, {setting.setting}")
            looks.append(self._look(Candidate(untuned), Candidate(untuned, (setting,))))
            self.found.screened.append(replace(looks[-1], target=target))
        return sorted(
            (e for e in looks if e.result.worsening < self._promising), key=lambda e: e.result.worsening
        )

    def _finalists(self, untuned: Spec) -> Iterator[Placing]:
        """The settings that do best alone, and then those that do best together."""
        winners = self._winners(untuned)
        safe = [entry for entry in winners if not entry.changes_results]
        bar = safe[0].result.worsening / 4 if safe else 0.0
        yield from [entry for entry in winners if entry.result.worsening <= bar][:_MOST_FINALISTS]
        together = safe[0] if safe else None
        for other in safe[1:]:
            assert together
            added = Candidate(untuned, (*together.candidate.settings, *other.candidate.settings))
            look = self._look(together.candidate, added)
            if look.result.worsening < self._promising and not look.changes_results:
                # A line to paste must earn its place.
                gain = self.inquiry.compare(together.candidate.spec, added.spec, pause=PAIRS_FOR_ALL)
                together = look if gain.verdict == "faster" else together
        if together and together is not safe[0]:
            yield together

    def confirm(self, entry: Placing, among: int) -> None:
        specs = self.found.first.candidate.spec, entry.candidate.spec
        inquiry = replace(self.inquiry, among=among)
        result = inquiry.compare(*specs, Attempt.CONFIRMATION, inquiry.stop.max_pairs or PAIRS_FOR_ALL)
        differs = entry.changes_results or bool(result.outputs_differ)
        target = inquiry.targets(*specs)[1] if result.pairs else None
        entry = replace(entry, target=target, result=result, changes_results=differs)
        self.found.ranking.append(entry)
        self.found.ranking.sort(key=lambda e: e.result.worsening if e.result.ratio else math.inf)

    def add_costs(self) -> None:
        first = self.found.first
        cases = phases.phase_cases(self.inquiry.case, first.result, ("compile", "memory"))
        for place, entry in enumerate(self.found.ranking):
            is_another_release = entry.result.pairs and not entry.candidate.settings
            if entry.result.verdict == "faster" or is_another_release:
                stop = replace(self.inquiry.stop, pause=_PAIRS_FOR_COSTS)
                report = self.inquiry.executor.run(
                    Trial((first.candidate.spec, entry.candidate.spec), cases, stop)
                ).finished()
                compiling, memory = report.record.results
                self.found.ranking[place] = replace(
                    entry,
                    compile_ratio=compiling.ratio,
                    memory_ratio=memory.ratio,
                    compile_seconds=compiling.head,
                    memory_bytes=memory.head,
                )
                self.found.first = replace(first, compile_seconds=compiling.base, memory_bytes=memory.base)
        self.found.ranking = [self.found.first if entry is first else entry for entry in self.found.ranking]

    def tune(self, releases: Sequence[Spec]) -> None:
        among = len(releases) + 2 * _MOST_FINALISTS
        for spec in releases[1:]:
            log.info(f"Comparing {spec.label} with {releases[0].label}")
            self.confirm(Placing(Candidate(spec), None, self.found.first.result), among)
        working = [
            e.candidate.untuned for e in self.found.ranking if e.result.ratio and not e.changes_results
        ]
        newest = next(spec for spec in reversed(releases) if spec in working)
        chosen = list({spec.key: spec for spec in (self.found.best.candidate.untuned, newest)}.values())
        if len(chosen) < len(releases):
            labels = " and ".join(spec.label for spec in chosen)
            self.found.notes.append(f"Settings were tried on {labels}: the fastest release, and the newest.")
        for entry in [entry for spec in chosen for entry in self._finalists(spec)]:
            log.info(f"Confirming {' '.join(setting.setting for setting in entry.candidate.settings)} afresh")
            self.confirm(entry, among)
        if self.found.best is not self.found.first and self.found.best.result.outputs_differ is None:
            self.found.notes.append(
                "It gives no result that repeats, so check yourself that the best keeps its results."
            )
        self.add_costs()
        fit = [
            e for e in self.found.ranking if e.result.verdict in ("same", "faster") and not e.changes_results
        ]
        if len(releases) > 1:
            self.found.move_to = max(fit, key=lambda entry: releases.index(entry.candidate.untuned))


def _seconds_if_it_runs(
    executor: Executor, case: Case, candidate: Candidate, rounds: int
) -> list[float | None]:
    """Return the value of each of so many processes, or None for one that failed."""
    try:
        report = executor.run(Trial((candidate.spec,), (case,), FixedRounds(rounds))).finished()
    except UnreachableError:
        raise
    except BuildError:
        return [None]
    readings = (row[0] for row in report.record.rounds[case.name])
    return [median(reading.samples) if reading.samples and reading.finite else None for reading in readings]


def _cure(executor: Executor, releases: Sequence[Spec], crash: Crashes) -> Tuning:
    """Look for a setting, or another of the releases, with which the program runs."""
    case, untuned = crash.case, Candidate(releases[0])
    (target,) = executor.targets(releases[:1])
    first = Placing(untuned, target, Result(case.name, "failed", case.info.unit, notes=(crash.reason,)))
    found = Tuning(case.name, first, [first])
    settings = [Candidate(releases[0], (one,)) for one in settings_for(target.jax, target.device)]
    with or_leave_open(found.open, "the rest of the search"):
        if any(_seconds_if_it_runs(executor, case, untuned, _RUNS_FOR_A_CURE)):
            found.notes.append("It fails only in some processes, so no setting can be shown to cure it.")
            return found
        for candidate in (*settings, *map(Candidate, reversed(releases[1:]))):
            log.info(
                f"Trying {' '.join(one.setting for one in candidate.settings) or candidate.untuned.label}"
            )
            values = _seconds_if_it_runs(executor, case, candidate, 1)
            if None not in values:
                values = _seconds_if_it_runs(executor, case, candidate, _RUNS_FOR_A_CURE)
            if None in values:
                found.screened.append(Placing(candidate, None, replace(first.result, notes=())))
                continue
            result = Result(case.name, "same", case.info.unit, head=median(filter(None, values)))
            differs = any(one.changes_results for one in candidate.settings)
            cure = Placing(candidate, executor.targets([candidate.spec])[0], result, differs, cures=True)
            found.ranking.insert(-1, cure)
    return found


def tune(executor: Executor, versions: str) -> Tuning:
    with executor.command("tune", versions, revisits=True):
        reader = SpecReader(executor.options)
        # In the order given, as the first is the one to beat.
        named = [spec for part in versions.split(",") for spec in axis_spelled(part.strip(), reader).specs]
        releases = list({spec.key: spec for spec in named}.values())
        try:
            case, seconds, _ = slowest_time(executor, releases[0], survey := executor.survey(releases[:1]))
        except Crashes as crash:
            return _cure(executor, releases, crash)
        unchanged = Result(case.name, "same", case.info.unit, 1.0, (1.0, 1.0), seconds, seconds)
        (target,) = executor.targets(releases[:1])
        first = Placing(Candidate(releases[0]), target, unchanged, False, 1.0, 1.0)
        found = Tuning(case.name, first, [first], notes=list(target.notes))
        with or_leave_open(found.open, "the look for pitfalls"):
            advisor = Advisor.watching(executor, releases[0], whole_program(survey) or case, survey)
            found.advice = [
                one for one in advisor.pitfalls() if one.share > _DWARFING and not one.needs_proof
            ]
        for one in found.advice:
            log.warning(f"No flag can win as much as mending line {one.place[1]}. {one.text}")
        inquiry = Inquiry(executor, case, replace(UntilVerdict.of(executor.options), watch=0))
        with or_leave_open(found.open, "the rest of the search"):
            _Tuner(found, inquiry).tune(releases)
    return found
