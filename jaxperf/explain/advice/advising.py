"""From a benchmark to its advice: watch it, find its pitfalls, and put the mechanical cures to the test."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from jaxperf.explain.advice import source
from jaxperf.explain.advice.pitfalls import FINDERS, compilation
from jaxperf.explain.advice.reading import Advice, Run, seconds_in
from jaxperf.explain.advice.sameness import Checker
from jaxperf.explain.advice.source import Place, Splice
from jaxperf.explain.inspecting import ask
from jaxperf.explain.settings import settings_for
from jaxperf.measure.executor import Executor, Survey
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.progress import log, status
from jaxperf.records.model import Result
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.case import Case
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.spec import Spec

LEAST_SHARE = 0.1
_ALIKE = 0.85
# In a program that runs once, nobody would notice less beside the import of JAX.
_LEAST_SECONDS_OF_A_RUN = 0.04
# A call that is repeated pays for its compilation once, so only a long one is worth a word.
_LEAST_SECONDS_OF_A_FIRST_CALL = 0.5
# A cure that needs a proof, and cannot get one, is still named if it could win this much.
_SHARE_WITHOUT_PROOF = 0.5
_USUAL_PAIRS, _PAIRS_OF_A_PROOF = 6, 10
# The first cure may take the budget of a verdict. Lesser ones are measured only if that is this quick.
_SECONDS_FOR_A_LESSER_CURE = 8.0
# A setting is named only if the release has lost this much without it.
_LEAST_GAIN_OF_A_SETTING = 1.5


def _largest_first(found: Sequence[Advice]) -> list[Advice]:
    """Shares that sampling cannot tell apart count as equal, so that a second run gives the same order."""
    ties: list[list[Advice]] = []
    for one in sorted(found, key=lambda one: -one.share):
        if ties and one.share > _ALIKE * ties[-1][0].share:
            ties[-1].append(one)
        else:
            ties.append([one])
    for tied in ties:
        share = fmean(one.share for one in tied)
        for one in tied:
            one.share = share
    return [one for tied in ties for one in sorted(tied, key=lambda one: one.place)]


@dataclass
class Advisor:
    executor: Executor
    spec: Spec
    case: Case
    runs: list[Run] = field(default_factory=list)
    """Of the first call, and if there are more, of the later ones. It is empty if the program could not be watched."""
    problem: str = ""
    first_call: Case | None = None
    ruled_out: list[Advice] = field(default_factory=list)
    """The pitfalls whose cure was tried, and would change the results."""
    _patch: list[Splice] = field(default_factory=list)
    """The edits that have won so far."""

    @classmethod
    def watching(cls, executor: Executor, spec: Spec, case: Case, survey: Survey) -> "Advisor":
        status(f"Watching {case.name}")
        ((found,),) = ask(executor, [spec], case, {"about": "account"})
        passes = case.repeats if case.in_step else 0
        runs = [Run(account, survey.footprint["code"], passes) for account in found.get("accounts", ())]
        firsts = (
            one
            for one in survey.listing.cases
            if (one.kind, case.kind) == ("first_call", "steady_call") and one.group == case.group
        )
        return cls(executor, spec, case, runs, found.get("problem", ""), next(firsts, None))

    @property
    def seconds(self) -> float:
        """Of one call, less imports."""
        return self.runs[-1].whole / self.runs[-1].account["calls"]

    def _worth_showing(self, run: Run, found: Iterable[Advice], least: float) -> list[Advice]:
        """One line may be reached in several ways, and is one piece of advice."""
        by_line: dict[tuple[str, Place], Advice] = {}
        for one in found:
            if (known := by_line.setdefault((one.kind, one.place), one)) is not one:
                known.seconds += one.seconds
        for one in by_line.values():
            ran = (text for *place, text, _ in run.account["lines"] if tuple(place) == one.place)
            one.splices = one.splices if all(run.module(cut.file).is_editable for cut in one.splices) else ()
            one.share = min(1.0, one.seconds / run.whole)
            one.source = run.module(one.place[0]).line(one.place[1]) or next(ran, "")
        return [one for one in by_line.values() if one.share >= LEAST_SHARE and one.seconds >= least]

    def pitfalls(self) -> list[Advice]:
        """Return what the account shows, largest first. Nothing is measured."""
        if not self.runs or not (run := self.runs[-1]).whole:
            return []
        least = _LEAST_SECONDS_OF_A_RUN * run.account["is_cold"]
        found = self._worth_showing(run, [one for find in FINDERS for one in find(run)], least)
        found = _largest_first(found)
        first = self.runs[0]
        return found + self._worth_showing(first, compilation.find(first), _LEAST_SECONDS_OF_A_FIRST_CALL) * (
            first is not run
        )

    def _timed(self) -> Case:
        if self.runs[0].account["imports_jax_plainly"] and self.case.kind == "total":
            return replace(self.case, address=self.case.address | {"imports_jax_first": True})
        return self.case

    def cured(self, advice: Advice) -> Spec:
        variables = merged(self.spec.variables, advice.variables)
        return replace(self.spec, variables=variables, rewritten=source.rewritten(advice.splices))

    def _verdict(self, cured: Spec) -> tuple[Result, Result | None]:
        """Return the verdict on the whole benchmark, and on its first call where that is apart."""
        stop = replace(UntilVerdict.of(self.executor.options), watch=0)

        def results(pairs: int, *cases: Case) -> Sequence[Result]:
            trial = Trial((self.spec, cured), cases, replace(stop, pause=pairs), among=1)
            return self.executor.run(trial).finished().record.results

        firsts = results(1, self.first_call, self._timed())[:1] if self.first_call else ()
        result = results(2, self._timed())[0]
        if result.worsening < -math.log(stop.threshold) / 2:
            result = results(_PAIRS_OF_A_PROOF, self._timed())[0]
        return result, next(iter(firsts), None)

    def _keeps_the_results(self, advice: Advice) -> bool:
        """The edit is checked together with those that have won, as that is the patch which the user gets."""
        status(f"Comparing the results with and without the cure for line {advice.place[1]}")
        checker = Checker(self.executor, self.spec, self.case, self.seconds)
        together = [*self._patch, *advice.splices] if advice.splices else []
        cured = self.cured(advice if source.overlap(together) else replace(advice, splices=together))
        advice.change, advice.doubt = checker.check(cured, advice.frozen)
        advice.compared_calls = checker.calls
        if advice.change and advice.splices:
            self.ruled_out.append(advice)
        return not (advice.change or advice.doubt)

    def _holds_up(self, advice: Advice) -> bool:
        """Try a cure. Returns False if that shows the advice to be wrong."""
        log.info(f"Trying the cure for line {advice.place[1]}")
        if not self._keeps_the_results(advice):
            return not advice.change and (not advice.needs_proof or advice.share > _SHARE_WITHOUT_PROOF)
        result, first = self._verdict(self.cured(advice))
        if result.outputs_differ:
            advice.doubt = "they differed while the rewrite was timed"
        elif result.verdict == "faster":
            advice.proof, advice.first_call = result, first
            if not source.overlap([*self._patch, *advice.splices]):
                self._patch += advice.splices
            return True
        advice.was_tried = bool(result.pairs)
        is_no_gain = result.worsening_range[0] > -advice.share / 20
        return not (advice.needs_proof or (is_no_gain and not advice.is_a_start))

    def _regression(self) -> list[Advice]:
        """Return the setting that undoes a change of this release, if one makes the program much faster."""
        run = self.runs[-1]
        if (running := seconds_in(run.account["spots"], ["execute"])) < max(
            run.whole / 2, _LEAST_SECONDS_OF_A_RUN * run.account["is_cold"]
        ):
            return []
        heaviest = max(run.account["spots"], key=lambda spot: spot["seconds"]["execute"])
        places = [*heaviest["path"][-1:], *filter(None, (one["made_at"] for one in heaviest["called"]))]
        (target,), bar = self.executor.targets([self.spec]), -math.log(_LEAST_GAIN_OF_A_SETTING)
        inquiry = Inquiry(
            self.executor, self._timed(), replace(UntilVerdict.of(self.executor.options), watch=0)
        )
        known = [
            one
            for one in settings_for(target.jax, target.device)
            if one.undoes and one.variable == "XLA_FLAGS"
        ]
        for setting in (
            known if places and 2 * len(known) * self.seconds < self.executor.options.budget else ()
        ):
            text = (
                f"jax {target.jax} runs it much slower because of {setting.change}, "
                f"which came in {setting.since}. This setting turns that off."
            )
            place = places[0][0], places[0][1]
            advice = Advice(
                "regression",
                place,
                running,
                text,
                f"XLA_FLAGS={setting.setting}",
                variables=setting.variables,
                needs_proof=True,
            )
            status(f"Trying {setting.setting}")
            look = inquiry.compare(self.spec, self.cured(advice), pause=1)
            saved = -look.difference
            is_promising = (
                look.pairs and saved > (1 - math.exp(bar)) * self.seconds and look.worsening < bar / 2
            )
            if is_promising and self._worth_showing(run, [advice], 0.0) and self._holds_up(advice):
                return [advice]
        return []

    def proven(self, found: Sequence[Advice]) -> list[Advice]:
        """Return the advice that stands once the cures that can be afforded have been measured."""
        kept: list[Advice] = []
        self.executor.secrets.is_quiet = True
        try:
            for advice in found:
                allowed = _SECONDS_FOR_A_LESSER_CURE if kept else self.executor.options.budget
                can_try = (
                    advice.splices
                    and self.executor.views
                    and _USUAL_PAIRS * self.seconds * (2 - advice.share) <= allowed
                )
                if (
                    self._holds_up(advice)
                    if can_try
                    else not advice.needs_proof or advice.share > _SHARE_WITHOUT_PROOF
                ):
                    kept.append(advice)
            settings = (
                self._regression()
                if self.runs and self.runs[-1].whole and not any(one.proof for one in kept)
                else []
            )
        finally:
            self.executor.secrets.is_quiet = False
        return [*settings, *kept]
