"""`compare`: one trial of two targets, from their names to a record."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxperf.judge.programs import ProgramChange, program_changes
from jaxperf.measure.executor import Executor
from jaxperf.measure.local_executor import executor_for
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.measure.unmeasured import not_measured
from jaxperf.measure.untracked import surveyed
from jaxperf.options import Options
from jaxperf.probe.inspection.facts import Program
from jaxperf.probe.outline.facts import Unmeasured
from jaxperf.progress import log
from jaxperf.records import store
from jaxperf.records.model import Machine, Reading, Result, TargetInfo
from jaxperf.suites.case import Case, Listing
from jaxperf.suites.rivals import with_programs
from jaxperf.targets.reader import OneSided, SpecReader
from jaxperf.targets.spec import Spec

_WORST_FIRST = ("slower", "failed", "unsure", "faster", "same", "skipped")
_EXHAUSTED = re.compile(r"its process |it ran past |\w*(Memory|(Xla|Jax)Runtime|ResourceExhausted)Error")


@dataclass(frozen=True)
class Comparison:
    base: TargetInfo
    head: TargetInfo
    results: tuple[Result, ...]
    """Worst first."""
    machine: Machine
    threshold: float
    printed: tuple[str, ...] = ("", "")
    """The last of what a plain script printed on each side."""
    record: Path | None = None
    open: tuple[str, ...] = ()
    """The benchmarks that the time limit left without their verdict."""
    differing_texts: tuple[str, ...] = ()
    """The first texts in which what the sides printed differs."""
    not_measured: tuple[Unmeasured, ...] = ()
    """What no row covers, each with its `file`, its `line` and `why`. It is empty when the whole program ran."""
    leading: tuple[str, ...] = ()
    """Where one program was measured: the rows of its step or its call, of its whole run, and of its memory."""
    parts: tuple[str, ...] = ()
    """The rows that time a part of a program."""
    is_of_programs: bool = False
    """The sides ran different programs in one environment."""
    programs: tuple[Sequence[Program], ...] = ((), ())
    """With --compile-for: each side's compiled programs."""

    @property
    def program_changes(self) -> list[ProgramChange]:
        return program_changes(*self.programs)

    @property
    def slower(self) -> list[Result]:
        return [result for result in self.results if result.verdict == "slower"]


def differences(base: TargetInfo, head: TargetInfo) -> list[str]:
    """All that differs between two sides, jax itself aside."""
    old, new = ({"Python": side.python, **side.packages, **side.variables} for side in (base, head))
    return [
        f"{name} {old.get(name, '(none)')} -> {new.get(name, '(none)')}"
        for name in old | new
        if name != "jax" and old.get(name) != new.get(name)
    ]


def worst_first(results: Sequence[Result]) -> tuple[Result, ...]:
    def place(result: Result) -> tuple[int, float, str]:
        # A benchmark that head skips goes with the failures, where it will be seen.
        rank = _WORST_FIRST.index("failed" if result.lost else result.verdict)
        return rank, -(result.worsening if result.ratio else math.inf), result.name

    return tuple(sorted(results, key=place))


def _is_lacking(base: Reading) -> bool:
    """Whether it may lack code that the benchmark needs. To crash, or run out of time or memory, is to fail."""
    return base.status != "measured" and not base.overran and not _EXHAUSTED.match(base.reason)


def _between_revisions(result: Result, pairs: Sequence[Sequence[Reading]]) -> Result:
    """Head's benchmarks may need head's code. One that head no longer runs has gone unchecked."""
    if pairs and all(_is_lacking(base) and head.samples and head.finite for base, head in pairs):
        return replace(
            result, verdict="skipped", new=True, notes=("new: only head can run it", *result.notes)
        )
    return replace(result, verdict="failed") if result.lost else result


def _is_cleared_by_its_step(call: Case, cases: Sequence[Case], results: Mapping[str, Result]) -> bool:
    """A step that is nothing but this call times it as the program makes it, without waiting for each result."""
    step = next((case for case in cases if case.name == call.watched_by), None)
    if not step or results[step.name].verdict not in ("same", "faster"):
        return False
    return call.repeats * (results[call.name].base or 0) >= step.repeats * (
        results[step.name].base or math.inf
    )


def _weighed_against_whole_runs(results: Sequence[Result], cases: Sequence[Case]) -> list[Result]:
    """A slower step is no harm if the run makes fewer of them, or if a long run as a whole is not slower.

    A short run that makes the same passes proves nothing, as it may be mostly imports.
    """
    verdicts = {result.name: result.verdict for result in results}
    outweighed: set[str] = set()
    for step in (case for case in cases if case.in_step and verdicts.get(case.name) == "slower"):
        rows = [
            case for case in cases if case.address["file"] == step.address["file"] and not case.growth_over
        ]
        totals = (
            case for case in rows if case.is_whole_run and verdicts.get(case.name) in ("same", "faster")
        )
        if any(total.is_projected or len(set(step.passes)) > 1 for total in totals) and not step.growth_over:
            outweighed |= {case.name for case in rows if case.depth and verdicts.get(case.name) == "slower"}
    notes = dict.fromkeys(outweighed, "the whole run is not slower, so this does not fail the command")
    by_name = {result.name: result for result in results}
    for case in (case for case in cases if verdicts.get(case.name) == "slower"):
        if case.is_advisory:
            notes[case.name] = "this alone does not fail the command"
        elif _is_cleared_by_its_step(case, cases, by_name):
            notes[case.name] = (
                "the step that consists of this call is not slower, so this does not fail the command"
            )
    return [
        replace(one, outweighed=True, notes=(*one.notes, notes[one.name])) if one.name in notes else one
        for one in results
    ]


def _leading_and_parts(cases: Sequence[Case]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    ranked = sorted((case for case in cases if case.rank is not None), key=lambda case: case.rank or 0)
    parts = (case.name for case in cases if case.rank is None and (case.one_run or case.depth))
    is_one_program = (
        any(case.one_run for case in cases) and len({case.address["file"] for case in cases}) == 1
    )
    return tuple(case.name for case in ranked if is_one_program), tuple(parts)


def compare_specs(
    executor: Executor, reader: SpecReader, specs: tuple[Spec, Spec], listing: Listing
) -> tuple[Comparison, Sequence[Case]]:
    """Within a command: give a verdict on each of these cases, and keep the record. Returns their rows too."""
    options = executor.options
    kept: list[Path] = []

    def results_of(report: Report) -> tuple[Result, ...]:
        results = report.record.results
        if all(spec.revision for spec in specs):
            results = tuple(
                _between_revisions(one, report.record.rounds.get(one.name, ())) for one in results
            )
        return worst_first([*_weighed_against_whole_runs(results, report.cases), *listing.failures()])

    def keep(report: Report) -> None:
        if options.results and (report.record.rounds or listing.broken):
            try:
                record = replace(report.record, results=results_of(report), arguments=reader.arguments())
                kept.extend(store.save(part, Path(options.results)) for part in report.by_machine(record))
            except OSError as error:  # The verdicts are still worth showing.
                log.warning(
                    f"No record was kept: {error}. Free some space, or name another folder with --results."
                )

    report = executor.run(Trial(specs, tuple(listing.cases), UntilVerdict.of(options), is_shown=True), keep)
    comparison = Comparison(
        report.record.targets[0],
        report.record.targets[1],
        results_of(report),
        report.record.machine,
        options.threshold,
        report.printed,
        kept[0] if kept else None,
        report.unfinished,
        next((one.texts for one in report.agreements.values() if any(one.texts)), ()),
        not_measured(report.cases, report.record.results, report.passes, specs, executor.suite.root),
        *_leading_and_parts(report.cases),
        is_of_programs=bool(options.programs),
        programs=(report.programs(0), report.programs(1)),
    )
    return comparison, report.cases


def compare(
    base: str,
    head: str,
    options: Options | None = None,
    *,
    base_env: Mapping[str, str] | None = None,
    head_env: Mapping[str, str] | None = None,
    base_extras: Sequence[str] = (),
    head_extras: Sequence[str] = (),
    executor: Executor | None = None,
) -> Comparison:
    """Measure two targets in process pairs: two environments, or two programs such as "a.py" or "ways.py:first".

    Raises JaxperfError for bad input, or a target that cannot be built.
    """
    executor = executor or executor_for(with_programs(options or Options(), (base, head)))
    with executor.command("compare", base, head):
        reader = SpecReader(executor.options)
        specs = reader.sides(
            base, head, (OneSided(base_env or {}, base_extras), OneSided(head_env or {}, head_extras))
        )
        executor.stops_at_a_crash = True
        specs, survey = surveyed(executor, specs)
        comparison, _ = compare_specs(executor, reader, specs, survey.listing)
    return comparison
