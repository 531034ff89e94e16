"""`bisect`: the steps between two releases, and with a clone of JAX, their causes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from jaxperf.diagnose.culprit import Culprit, find_culprit
from jaxperf.diagnose.dependencies import differing
from jaxperf.diagnose.probes import Probes
from jaxperf.diagnose.search import Finding, Search, size
from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.measure.company import announced
from jaxperf.measure.session import Session
from jaxperf.measure.suite import Case
from jaxperf.options import Options
from jaxperf.progress import log
from jaxperf.records.history import allowed_after_fix
from jaxperf.records.model import Result, TargetInfo
from jaxperf.versions.catalogue import catalogue
from jaxperf.versions.commits import Repository
from jaxperf.versions.specs import Spec, release_spec


@dataclass(frozen=True)
class Step:
    name: str
    before: str
    after: str
    exact: bool
    result: Result
    bridged: bool
    culprit: Culprit = field(default_factory=Culprit)
    fixed_in: str | None = None
    stepped_round: tuple[str, ...] = ()


@dataclass
class Bisection:
    good: TargetInfo
    bad: TargetInfo
    ends: list[Result] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    undecided: list[Step] = field(default_factory=list)
    """Ranges that may hold a change which could not be confirmed."""


def _with_fixes(steps: list[Step]) -> list[Step]:
    """A regression is fixed by the step that takes the running total back to about where it was."""
    marked = []
    for index, step in enumerate(steps):
        total, fixed_in = size(step.result), None
        for later in steps[index + 1 :] if total > 0 else ():
            total += size(later.result)
            if not total > math.log(allowed_after_fix(step.result.ratio)):
                fixed_in = later.after
                break
        marked.append(replace(step, fixed_in=fixed_in))
    return marked


class _Bisector:
    def __init__(self, session: Session, specs: list[Spec], scan: bool) -> None:
        self._session, self._specs = session, specs
        self.probes = Probes(session, [[spec.label for spec in specs], scan])
        self._repository = Repository.open(session.options.jax_repo) if session.options.jax_repo else None

    def search(self, case: Case, together: Sequence[Case] = ()) -> Search:
        def show(low: int, high: int) -> None:
            ends = f"{self._specs[low].label} and {self._specs[high].label}"
            log.info(f"{case.name}: between {ends}, {high - low} candidate{'s' * (high - low > 1)} left")

        return Search(self.probes.prober(case, self._specs, together), self._session.options.threshold, show)

    def step(self, case: Case, found: Finding, search: Search) -> Step:
        old, new = self._specs[found.before], self._specs[found.after]
        ((_, _, sides),) = self.probes.ask([case], old, new)
        skipped = tuple(self._specs[p].label for p in sorted(search.unable) if found.before < p < found.after)
        culprit = Culprit()
        if found.result.changed and self._repository:
            try:
                threshold = self._session.options.threshold
                culprit = find_culprit(self.probes, case, old, new, found.result, self._repository, threshold)
            except UnreachableError:
                raise
            except JaxperfError as error:  # The release is still an answer.
                culprit = Culprit(None, str(error))
        elif sides[0].jaxlib == sides[1].jaxlib and not differing(*sides):
            culprit = Culprit("jax", "Nothing else differs between the two.")
        bridged = any(side.bridged for side in sides)
        return Step(
            case.name, old.label, new.label, found.exact, found.result, bridged, culprit, None, skipped
        )


def _history(session: Session, good: str, bad: str) -> list[Spec]:
    ends = [session.spec(good), session.spec(bad)]
    if all(end.is_release for end in ends):
        specs = [release_spec(release) for release in catalogue().between(good, bad)]
    elif any(end.commit for end in ends) and all(end.commit or end.is_release for end in ends):
        specs = ends
    else:
        raise JaxperfError(
            "bisect searches between releases or commits. Use `jaxperf compare` for other targets."
        )
    if len(specs) < 2:
        raise JaxperfError(f"{good} and {bad} are the same release. Give an older one and a newer one.")
    return specs


def bisect(good: str, bad: str, options: Options | None = None, *, scan: bool = False) -> Bisection:
    """Find each step between two releases. With `scan`, also those that a later step undoes."""
    session = Session(options or Options())
    specs = _history(session, good, bad)
    last = len(specs) - 1
    with announced():
        with session.sides(specs[0], specs[-1]) as sides:
            listing = session.listing(sides)
        bisector = _Bisector(session, specs, scan)
        outcome = Bisection(sides[0].info, sides[1].info)
        outcome.ends += listing.failures()
        # All at once, so that the benchmarks share their workers.
        ends = bisector.probes.ask(listing.cases, specs[0], specs[-1]) if listing.cases else []
        for case, (verdict, _, _) in zip(listing.cases, ends, strict=True):
            search = bisector.search(case, listing.cases if scan else ())
            verdict, findings = (verdict, search.scan(last)) if scan else search.bisect(last)
            outcome.ends.append(verdict)
            findings.sort(key=lambda found: (found.after, -found.before))
            outcome.steps += _with_fixes([bisector.step(case, found, search) for found in findings])
            outcome.undecided += [bisector.step(case, found, search) for found in search.undecided]
        bisector.probes.finish()
    return outcome
