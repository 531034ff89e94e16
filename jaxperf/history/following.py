"""Follows a regression through the later points: how long its ways round work, and a file that still shows it."""

import tempfile
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from jaxperf import deadline
from jaxperf.explain.change import least_gain
from jaxperf.explain.reduce import OF_A_FIRST_CALL, Reduction, reduce_change
from jaxperf.explain.reduction.exported import exported
from jaxperf.files import digest, write_atomically
from jaxperf.history.curve import Curve, Step
from jaxperf.history.sweep import Sweep
from jaxperf.progress import log
from jaxperf.records.diagnoses import Diagnosis, Reproduction, Workaround
from jaxperf.records.model import JAX_RELEASES
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.suite import open_suite
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.spec import Spec

_BUDGETS_FOR_REDUCING = 4


def lasting_through(curve: Curve, step: Step) -> list[str]:
    """Return the points from the regression up to its fix."""
    names = curve.measured
    return names[names.index(step.after) : names.index(step.fixed_in) if step.fixed_in else None]


@dataclass
class FollowUp:
    sweep: Sweep
    inquiry: Inquiry
    curve: Curve
    step: Step

    def __post_init__(self) -> None:
        self._points = [
            name for name in lasting_through(self.curve, self.step) if name in self.sweep.axis.names
        ]

    def _spec(self, name: str) -> Spec:
        return self.sweep.axis.point(name, self.sweep.reference)

    def _works(self, way: Workaround, name: str) -> bool:
        log.info(f"Trying {way.setting} on {name}")
        plain, step = self._spec(name), self.step
        tuned = replace(plain, variables=merged(plain.variables, {way.variable: way.value}))
        left = min(self.curve.worsening(step.before, point) for point in (step.after, name))
        needed = least_gain(left, self.inquiry.stop.threshold)
        if not self.inquiry.race(plain, tuned, needed).may_beat(needed):
            return False
        gain = self.inquiry.compare(plain, tuned)
        return gain.verdict == "faster" and gain.worsening <= needed

    def _followed(self, way: Workaround) -> Workaround:
        """A setting that has stopped working is taken not to start again, so its end is found by halving."""
        known = way.works_up_to if way.works_up_to in self._points else self.step.after
        names = self._points[self._points.index(known) :]
        if len(names) == 1 or self._works(way, names[-1]):
            return replace(way, works_up_to=names[-1])
        first_without = bisect_left(
            names, True, 1, len(names) - 1, key=lambda name: not self._works(way, name)
        )
        return replace(way, works_up_to=names[first_without - 1])

    def _reduced(self, specs: tuple[Spec, Spec], folder: Path) -> Iterator[tuple[str, bool]]:
        change = self.inquiry.compare(*specs)
        if change.verdict != "slower" or change.basis == "bound" or change.unit != "seconds":
            return
        found = Reduction(change.name, *self.inquiry.targets(*specs), change)
        with deadline.at_most(_BUDGETS_FOR_REDUCING * self.inquiry.executor.options.budget):
            reduce_change(found, self.inquiry, specs, folder / "reduced.py")
        if found.file:
            yield found.file.read_text("utf-8"), found.phase in OF_A_FIRST_CALL

    def _candidates(
        self, known: Diagnosis, specs: tuple[Spec, Spec], folder: Path
    ) -> Iterator[tuple[str, bool]]:
        """Yield each file, and whether it is its first call that counts."""
        if known.reproduction:
            yield known.reproduction.source, known.reproduction.is_first_call
        yield from self._reduced(specs, folder)
        if source := exported(self.curve.benchmark, self.sweep.key.size):
            yield source, False

    def _reproduction(self, known: Diagnosis) -> Reproduction | None:
        executor, suite = self.inquiry.executor, self.inquiry.executor.suite
        specs = self._spec(self.step.before), self._spec(self._points[-1])
        plain = replace(specs[0], extras=()), replace(specs[1], extras=())
        with tempfile.TemporaryDirectory(prefix="jaxperf-reproducer-") as folder:
            for source, is_first_call in self._candidates(known, specs, Path(folder)):
                log.info(f"Confirming a reproducer on {self._points[-1]}")
                write_atomically(path := Path(folder, digest(source), "reproducer.py"), source)
                try:
                    executor.use(open_suite(path))
                    cases = executor.survey(plain, rehearse=False).listing.cases
                    kind = "first_call" if is_first_call else "steady_call"
                    case = next((one for one in cases if one.kind == kind), cases[0])
                    result = Inquiry(executor, case, replace(self.inquiry.stop, watch=0)).compare(*plain)
                finally:
                    executor.use(suite)
                if result.verdict == "slower":
                    is_made_up = executor.secrets.hides_constants
                    return Reproduction(source, is_first_call, self._points[-1], result.ratio, is_made_up)
        return None

    def of(self, known: Diagnosis) -> Diagnosis:
        """Only JAX's own unfixed regressions get a reproducer, as it is for a report to JAX."""
        is_reportable = self.sweep.axis.info == JAX_RELEASES and not self.step.fixed_in
        return replace(
            known,
            workarounds=tuple(map(self._followed, known.workarounds)),
            reproduction=self._reproduction(known) if is_reportable else known.reproduction,
            followed_to=self._points[-1],
        )
