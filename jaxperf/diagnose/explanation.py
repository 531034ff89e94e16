"""`explain`: which phase moved, what grew, and which setting brings the speed back."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxperf.diagnose import phases
from jaxperf.diagnose.culprit import Culprit, find_culprit
from jaxperf.diagnose.dependencies import DependencyCheck, check_dependencies
from jaxperf.diagnose.evidence import Evidence, collect
from jaxperf.diagnose.flipped_defaults import flips_between
from jaxperf.diagnose.probes import Probes
from jaxperf.diagnose.search import size
from jaxperf.environments.variables import merged
from jaxperf.errors import JaxperfError
from jaxperf.measure.company import announced
from jaxperf.measure.comparison import worst_first
from jaxperf.measure.paired import PairedComparison
from jaxperf.measure.session import Session
from jaxperf.measure.suite import Case
from jaxperf.measure.worker import Side
from jaxperf.options import Options
from jaxperf.progress import log
from jaxperf.records.model import Machine, Result, TargetInfo
from jaxperf.redact import public
from jaxperf.stats.verdicts import PAIRS_FOR_CHANGE
from jaxperf.versions.commits import Repository
from jaxperf.versions.specs import Spec


@dataclass(frozen=True)
class Workaround:
    setting: str
    variable: str
    change: str
    ratio: float | None
    """Head with the setting, over base."""
    gain: float | None
    """Head with the setting, over head without it."""


@dataclass
class Explanation:
    name: str
    base: TargetInfo
    head: TargetInfo
    machine: Machine
    command: str
    result: Result
    results: Sequence[Result]
    """Every benchmark that was chosen. `result` is the one that changed most."""
    phase: str | None = None
    phases: Sequence[Result] = ()
    under_jit: Sequence[Result] = ()
    evidence: Evidence = field(default_factory=Evidence)
    dependencies: DependencyCheck | None = None
    workarounds: list[Workaround] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    culprit: Culprit | None = None


def _most_changed(results: Sequence[Result]) -> Result:
    ranked = sorted(results, key=lambda r: (r.verdict == "slower", r.changed, bool(r.pairs), abs(size(r))))
    if not ranked or not ranked[-1].pairs:
        causes = "; ".join(f"{result.name}: {' '.join(result.notes)}" for result in results[:3])
        raise JaxperfError(f"There is nothing to explain, as no benchmark ran on both sides. {causes}")
    return ranked[-1]


def _split(
    session: Session, sides: Sequence[Side], case: Case, change: Result, names: Sequence[str], pairs: int
) -> list[Result]:
    smaller = min(change.base or 0, change.head or 0) if change.unit == "seconds" else 0
    policy = replace(session.policy, max_pairs=pairs)
    results = (
        PairedComparison(sides[0], sides[1], phases.phase_cases(case, names, smaller), policy).run().results()
    )
    # The last note of an unsure row says how to settle it, which a minor phase does not need.
    return [replace(r, notes=r.notes[:-1]) if r.verdict == "unsure" else r for r in results]


def _try_flips(explanation: Explanation, probes: Probes, case: Case, base: Spec, head: Spec) -> None:
    for flip in flips_between(explanation.base.jax, explanation.head.jax):
        log.info(f"Trying {flip.setting}")
        explanation.tried.append(flip.setting)
        undone = replace(head, variables=merged(head.variables, flip.variables))
        gain = probes.result(case, head, undone)
        if gain.verdict == "faster" and size(gain) <= -size(explanation.result) / 4:
            ratio = probes.result(case, base, undone).ratio
            explanation.workarounds.append(
                Workaround(flip.setting, flip.variable, flip.change, ratio, gain.ratio)
            )


def explain(base: str, head: str, options: Options | None = None, *, out: Path) -> Explanation:
    """Explain the chosen benchmark that changed most. Diffs and traces are written to `out`."""
    session = Session(options or Options())
    old, new = session.spec(base), session.spec(head)
    repository = Repository.open(session.options.jax_repo) if session.options.jax_repo else None
    probes = Probes(session)
    out.mkdir(parents=True, exist_ok=True)
    with session.sides(old, new) as sides, announced():
        listing = session.listing(sides)
        results = [answer[0] for answer in probes.ask(listing.cases, old, new)] if listing.cases else []
        results += listing.failures()
        change = _most_changed(results)
        case = next(case for case in listing.cases if case.name == change.name)
        command = shlex.join(
            ["jaxperf", "compare", public(base), public(head), "-b", case.name, *session.arguments()]
        )
        found = Explanation(
            case.name, sides[0].info, sides[1].info, session.machine, command, change, worst_first(results)
        )
        if not change.changed:
            return found

        log.info(f"Splitting {case.name} into phases")
        # Only the phase that moved needs a verdict, and the minor ones would use up every pair.
        split = _split(session, sides, case, change, phases.PHASES, PAIRS_FOR_CHANGE)
        if not phases.moved_most(case, change, split):
            closer = _split(session, sides, case, change, phases.candidates(case), session.policy.max_pairs)
            split = list({result.name: result for result in (*split, *closer)}.values())
        found.phase, found.phases = phases.moved_most(case, change, split), phases.worth_showing(split)
        if found.phase == "dispatch":
            found.under_jit = _split(session, sides, case, change, phases.UNDER_JIT, PAIRS_FOR_CHANGE)
        found.evidence = collect(sides, case, out)
        log.info("Checking the dependencies")
        found.dependencies = check_dependencies(probes, case, old, new, change)
        if change.verdict == "slower":
            _try_flips(found, probes, case, old, new)
        if repository and all(spec.is_release or spec.commit for spec in (old, new)):
            found.culprit = find_culprit(
                probes, case, old, new, change, repository, session.options.threshold
            )
    return found
