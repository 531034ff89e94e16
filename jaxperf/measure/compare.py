"""`compare`: one trial of two targets, from their names to a record."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxperf.measure.executor import Executor
from jaxperf.measure.local_executor import executor_for
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.measure.untracked import surveyed
from jaxperf.options import Options
from jaxperf.progress import log
from jaxperf.records import store
from jaxperf.records.model import Machine, Reading, Result, TargetInfo
from jaxperf.suites.case import Case, Listing
from jaxperf.targets.reader import SpecReader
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
        return worst_first([*results, *listing.failures()])

    def keep(report: Report) -> None:
        if options.results and (report.record.rounds or listing.broken):
            try:
                record = replace(report.record, results=results_of(report), arguments=reader.arguments())
                kept.extend(store.save(part, Path(options.results)) for part in report.by_machine(record))
            except OSError as error:  # The verdicts are still worth showing.
                log.warning(
                    f"No record was kept: {error}. Free some space, or name another folder with --results."
                )

    report = executor.run(Trial(specs, tuple(listing.cases), UntilVerdict.of(options)), keep)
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
    """Measure two targets in process pairs. Raises JaxperfError for bad input or a target that cannot be built."""
    executor = executor or executor_for(options or Options())
    with executor.command("compare", base, head):
        reader = SpecReader(executor.options)
        old, new = reader.specs(base, head)
        specs = (
            reader.for_one_side(old, base_env or {}, base_extras),
            reader.for_one_side(new, head_env or {}, head_extras),
        )
        specs, survey = surveyed(executor, specs)
        comparison, _ = compare_specs(executor, reader, specs, survey.listing)
    return comparison
