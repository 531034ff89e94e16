"""A round: fresh workers for every side, taking short turns at each benchmark."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jaxperf.measure.efforts import Effort, ShortRun, Untimed, Watch
from jaxperf.measure.projection import projected
from jaxperf.measure.sampling import CaseInRound, KilledWhileLoading, Spoiled, trouble_of
from jaxperf.measure.shortcuts import Shortcuts
from jaxperf.measure.workers import Lineage, Side, Workers
from jaxperf.probe.protocol import Printed, Summary
from jaxperf.records.model import Machine, Reading
from jaxperf.suites.case import Case

# A first set-up that lasts longer than this is more than the start of its workers.
_MOST_START_SECONDS = 3.0
_FEWEST_TURNS = ShortRun(math.inf, 0.0)


@dataclass(frozen=True)
class Outcome:
    """One benchmark in one round."""

    readings: tuple[Reading, ...]
    """One for each side."""
    seconds: float
    printed: tuple[str, ...] = ()
    """The last of what each side printed, for a program whose output is shown."""
    machine: Machine | None = None
    """Set where that was not the one that runs the command."""
    results: tuple[Summary, ...] = ()
    """What each side computed. No record keeps it."""
    findings: tuple[Any, ...] = ()
    """For a case that asks a question: each side's `Findings`."""
    said: tuple[Printed, ...] = ()
    """All that each side printed, to be compared. No record keeps it."""
    is_untimed: bool = False
    passes: int = 0
    """For the step of a stopped loop: after how many passes `results` were taken."""

    def without_texts(self) -> "Outcome":
        """Return it fit for a journal. A program's own words go to the terminal alone."""
        said = tuple(
            {place: (count, [(*one[:3], "") for one in texts]) for place, (count, texts) in side.items()}
            for side in self.said
        )
        return replace(self, printed=(), said=said)


class _Task(NamedTuple):
    case: Case
    effort: Effort
    is_wanted: bool = True
    """False for a row that is measured only because another in its process needs it."""
    is_a_rider: bool = False
    """It is timed within the run of the process's first row."""


class _Disturbed(Exception):
    """A shortcut may have changed this sample. It is not taken again in that way."""


def _with_what_they_need(tasks: Sequence[_Task]) -> list[_Task]:
    """A projected run is made of the step's turns, so the step is watched whenever the run is."""
    by_name = {task.case.name: task for task in tasks}
    for case, effort, *_ in reversed(tasks):
        for needed in case.needs:
            task = by_name.setdefault(
                needed.name, _Task(needed, effort if case.is_projected else _FEWEST_TURNS, False)
            )
            if case.is_projected and isinstance(effort, Watch) and not isinstance(task.effort, Watch):
                by_name[needed.name] = task._replace(effort=effort)
    return sorted(by_name.values(), key=lambda task: (task.is_a_rider, task.case.order))


def _may_be_a_fork(case: Case) -> bool:
    return not case.times_the_start or case.address.get("imports_jax_first", False)


def _unless_the_cut_is_to_blame(readings: tuple[Reading, ...]) -> tuple[Reading, ...]:
    """Code after a loop may check what the loop has learnt. A failure on every side says nothing of a change."""
    if any(reading.status != "failed" for reading in readings):
        return readings
    return tuple(
        Reading(status="skipped", reason=f"with its loop cut short it fails: {one.reason}")
        for one in readings
    )


def _inherited(failed: Mapping[int, Reading], case: Case) -> dict[int, Reading]:
    """A run that has failed fails its later rows too. A time limit that it ran past bounds only its whole time."""
    if not case.one_run:
        return {}
    return {side: one if case.is_whole_run else replace(one, overran=None) for side, one in failed.items()}


def _whole_run(parts: Sequence[Outcome], ending: CaseInRound) -> Outcome:
    by_side = enumerate(zip(*(part.readings for part in parts), strict=True))
    readings = tuple(projected(its_parts, ending.projection(side)) for side, its_parts in by_side)
    return Outcome(readings, sum(part.seconds for part in parts))


class Rounds:
    def __init__(
        self,
        sides: Sequence[Side],
        is_paired: bool,
        shortcuts: Shortcuts,
        attempt: str = "",
        revisited: bool = False,
    ) -> None:
        """In a paired trial, a benchmark that one side cannot run is hardly sampled on the others.

        `revisited` says that other trials will use these sides, and so could use their workers' parents.
        """
        self._revisited, self._shortcuts = revisited, shortcuts
        self._sides, self._is_paired, self._attempt = sides, is_paired, attempt
        self._share_a_python = len(sides) > 1 and len({side.python for side in sides}) == 1
        """Then one import of JAX can serve all sides."""
        self._caches: dict[str, dict[int, Reading]] = {}
        self._checks: Counter[str] = Counter()
        """How often every side has set each benchmark up, so that later rounds need not check its result."""
        self._most_passes: Counter[str] = Counter()
        """For each group: how far its main loop has been timed. Its ending must find any work that is rarer."""

    def _write_caches(self, case: Case) -> dict[int, Reading]:
        """As under asv, `setup_cache` runs once for each side, in a process of its own. Returns what went wrong."""
        if case.cache_key and case.cache_key not in self._caches:
            troubles = {}
            for index, side in enumerate(self._sides):
                with Workers([side]) as workers:
                    if trouble := trouble_of(
                        workers.ask([0], case.timeout, {"do": "setup_cache", "address": case.address})[0]
                    ):
                        troubles[index] = trouble
            self._caches[case.cache_key] = troubles
        return dict(self._caches.get(case.cache_key or "", {}))

    def _loaded(
        self, workers: Workers, task: _Task, failed: Mapping[int, Reading], riders: Sequence[Case]
    ) -> CaseInRound:
        case = task.case
        taken = CaseInRound(workers, case, len(self._sides), self._write_caches(case) | dict(failed))
        taken.load(self._checks[case.name], self._most_passes[case.group], task.effort, riders)
        self._checks[case.name] += not taken.troubles
        return taken

    def _measure(
        self, workers: Workers, taken: CaseInRound, task: _Task, number: int, is_last: bool
    ) -> Outcome:
        everyone, is_untimed = range(len(self._sides)), isinstance(task.effort, Untimed)
        if not is_untimed and (way := self._shortcuts.sharing(self._sides, task.case, self._is_paired)):
            taken.sample_together(number, way)
        else:
            taken.sample(task.effort, number, self._is_paired)
        if taken.was_crowded:
            self._shortcuts.crowded.add(task.case.group)
        if taken.was_held_up:
            self._shortcuts.apart |= {rider.name for rider in taken.riders}
        if taken.was_crowded or taken.was_held_up:
            raise _Disturbed
        taken.finish()
        self._most_passes |= Counter({task.case.group: taken.passes})
        readings = tuple(map(taken.reading, everyone))
        # After a failure the process may be in any state.
        printed = tuple(
            workers.dismiss(i) if is_last or readings[i].status == "failed" else "" for i in everyone
        )
        return Outcome(
            readings,
            taken.seconds,
            printed if taken.said or task.is_a_rider else (),
            results=taken.results,
            findings=tuple(taken.findings),
            said=taken.said,
            is_untimed=is_untimed,
            passes=taken.passes,
        )

    def _in_one_process(
        self, tasks: Sequence[_Task], lineage: Lineage | None, number: int, on_start: Callable[[Case], None]
    ) -> Iterator[tuple[Case, Outcome]]:
        measured = [task for task in tasks if not task.case.is_projected]
        is_timed = not any(isinstance(task.effort, Untimed) for task in measured)
        reusable = self._shortcuts.reusable(
            self._sides, [task.case for task in measured], self._is_paired, is_timed
        )
        riders = [task.case for task in measured if task.is_a_rider]
        failed: dict[int, Reading] = {}
        outcomes: dict[str, Outcome] = {}
        with Workers(self._sides, lineage, reusable) as workers:
            for place, task in enumerate(measured):
                on_start(case := task.case)
                taken = self._loaded(workers, task, _inherited(failed, case), () if place else riders)
                if taken.cannot_ride:
                    self._shortcuts.apart.add(case.name)
                    taken.finish()
                    continue
                # All share the cost of the workers' start, or it would use up the first one's budget.
                if not place:
                    start = min(taken.seconds, _MOST_START_SECONDS)
                    taken.seconds -= start
                taken.seconds += start / len(measured)
                if task.is_a_rider:  # It was ready at once, but one more pair would cost it a part of a run.
                    taken.add_to_set_up(sum(one.seconds for one in outcomes.values()) / len(measured))
                outcome = self._measure(workers, taken, task, number, is_last=place == len(measured) - 1)
                if case.needs and not failed:
                    outcome = replace(outcome, readings=_unless_the_cut_is_to_blame(outcome.readings))
                outcomes[case.name] = outcome
                if task.is_wanted:
                    yield case, outcome
                if case.one_run:
                    failed = {side: one for side, one in taken.troubles.items() if one.status == "failed"}
                for whole in (one.case for one in tasks if one.case.is_projected):
                    if whole.needs[-1].name == case.name:
                        yield whole, _whole_run([outcomes[needed.name] for needed in whole.needs], taken)

    def _processes(self, work: Sequence[tuple[Case, Effort]]) -> list[list[_Task]]:
        riders = self._shortcuts.riders([case for case, effort in work if not isinstance(effort, Untimed)])
        groups: dict[tuple[str, bool], list[_Task]] = {}
        for case, effort in work:
            group = case.rides_with if case.name in riders else case.group
            task = _Task(case, effort, is_a_rider=case.name in riders)
            groups.setdefault((group, isinstance(effort, Untimed)), []).append(task)
        return list(map(_with_what_they_need, groups.values()))

    def run(
        self,
        work: Sequence[tuple[Case, Effort]],
        number: int,
        on_start: Callable[[Case], None] = lambda case: None,
    ) -> Iterator[tuple[Case, Outcome]]:
        """Where a shortcut turns out to be unsound, the rest of that process's rows get no outcome in this round."""
        processes = self._processes(work)
        forkable = [tasks for tasks in processes if all(_may_be_a_fork(task.case) for task in tasks)]
        for tasks in processes:
            is_forked = tasks in forkable and (self._revisited or len(forkable) > 1 or self._share_a_python)
            try:
                yield from self._in_one_process(
                    tasks, Lineage(self._attempt, number) if is_forked else None, number, on_start
                )
            except Spoiled:
                self._shortcuts.spoiled_pairs += 1
            except KilledWhileLoading:
                self._shortcuts.stop_loading()
            except _Disturbed:
                continue
