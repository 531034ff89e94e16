"""`compare`: one trial of two targets, from their names to a record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxperf.measure.executor import Executor
from jaxperf.measure.local_executor import executor_for
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Report, Trial
from jaxperf.options import Options
from jaxperf.progress import log
from jaxperf.records import store
from jaxperf.records.model import Machine, Result, TargetInfo
from jaxperf.targets.reader import SpecReader

_WORST_FIRST = ("slower", "failed", "unsure", "faster", "same", "skipped")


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
    options = executor.options
    kept: list[Path] = []

    def keep(report: Report) -> None:
        results = worst_first([*report.record.results, *listing.failures()])
        if options.results and (report.record.rounds or listing.broken):
            try:
                record = replace(report.record, results=results, arguments=reader.arguments())
                kept.extend(store.save(part, Path(options.results)) for part in report.by_machine(record))
            except OSError as error:  # The verdicts are still worth showing.
                log.warning(
                    f"No record was kept: {error}. Free some space, or name another folder with --results."
                )

    with executor.command("compare", base, head):
        reader = SpecReader(options)
        old, new = reader.specs(base, head)
        specs = (
            reader.for_one_side(old, base_env or {}, base_extras),
            reader.for_one_side(new, head_env or {}, head_extras),
        )
        listing = executor.survey(specs).listing
        report = executor.run(Trial(specs, tuple(listing.cases), UntilVerdict.of(options)), keep)
    results, targets = worst_first([*report.record.results, *listing.failures()]), report.record.targets
    path = kept[0] if kept else None
    return Comparison(
        targets[0],
        targets[1],
        results,
        report.record.machine,
        options.threshold,
        report.printed,
        path,
        report.unfinished,
        next((one.texts for one in report.agreements.values() if any(one.texts)), ()),
    )
