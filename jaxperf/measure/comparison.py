"""One comparison of two targets, from their names to a record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxperf.measure.company import announced
from jaxperf.measure.session import Session
from jaxperf.options import Options, check_variables
from jaxperf.progress import log
from jaxperf.records import store
from jaxperf.records.model import Machine, Record, Result, TargetInfo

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
    return tuple(
        sorted(results, key=lambda r: (_WORST_FIRST.index(r.verdict), -(r.ratio or math.inf), r.name))
    )


def _keep(record: Record, results: Path) -> Path | None:
    try:
        return store.save(record, results)
    except OSError as error:  # The verdicts are still worth showing.
        log.warning(f"No record was kept: {error}. Free some space, or name another folder with --results.")
        return None


def compare(
    base: str,
    head: str,
    options: Options | None = None,
    *,
    base_env: Mapping[str, str] | None = None,
    head_env: Mapping[str, str] | None = None,
    base_extras: Sequence[str] = (),
    head_extras: Sequence[str] = (),
) -> Comparison:
    """Measure two targets in process pairs. Raises JaxperfError for bad input or a target that cannot be built."""
    session = Session(options or Options())
    specs = []
    for text, variables, extras in ((base, base_env, base_extras), (head, head_env, head_extras)):
        check_variables(variables or {})
        specs.append(replace(session.spec(text), variables=variables or {}, extras=tuple(extras)))
    with session.sides(*specs) as sides, announced():
        listing = session.listing(sides)
        paired = session.paired(sides, listing.cases)
        path = None
        try:
            paired.run()
        finally:  # Ctrl-C keeps the pairs that were finished.
            results = worst_first([*paired.results(), *listing.failures()])
            if session.options.results and results:
                record = session.record("comparison", sides, listing.cases, paired.rounds(), results)
                path = _keep(record, Path(session.options.results))
    threshold = session.options.threshold
    return Comparison(
        sides[0].info, sides[1].info, results, session.machine, threshold, tuple(paired.printed), path
    )
