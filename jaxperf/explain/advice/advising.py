"""From a benchmark to its advice: watch it, find its pitfalls, and put the mechanical cures to the test."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from jaxperf.explain.advice import source
from jaxperf.explain.advice.pitfalls import FINDERS, compilation
from jaxperf.explain.advice.reading import LEAST_SECONDS_PAID_ONCE, LEAST_SHARE, Advice, Edit, Run, seconds_in
from jaxperf.explain.advice.sameness import Checker, Sameness
from jaxperf.explain.advice.source import Place, Splice
from jaxperf.explain.inspecting import ask
from jaxperf.explain.settings import settings_for
from jaxperf.measure.executor import Executor, Survey
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.probe.account.facts import Account, Part
from jaxperf.probe.protocol import Findings
from jaxperf.progress import log, status
from jaxperf.records.model import Result
from jaxperf.search.inquiry import Inquiry, as_a_plain_gain
from jaxperf.suites.case import Case
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.spec import Spec

_RUNNING: tuple[Part, ...] = ("dispatch", "execute", "host")
# A short script stands for a longer one, in which the start-up would no longer matter.
_LEAST_SHARE_OF_THE_STEADY_STATE = 0.3
_ALIKE = 0.85
# In a program that runs once, nobody would notice less beside the import of JAX.
_LEAST_SECONDS_OF_A_RUN = 0.04
# A cure that needs a proof, and cannot get one, is still named if it could win this much.
_SHARE_WITHOUT_PROOF = 0.5
_USUAL_PAIRS, _PAIRS_OF_A_PROOF = 6, 10
_MOST_EDITS_TRIED = 4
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
    after_start_up: Case | None = None
    """For a script: its row that leaves out imports and compilation."""
    ruled_out: list[Advice] = field(default_factory=list)
    """The pitfalls whose cure was tried, and would change the results."""
    _patch: list[Splice] = field(default_factory=list)
    """The edits that have won so far."""

    @classmethod
    def watching(
        cls,
        executor: Executor,
        spec: Spec,
        case: Case,
        survey: Survey,
        known: Sequence[Account] | None = None,
    ) -> "Advisor":
        """`known` are its accounts, if it has been watched already."""
        status(f"Watching {case.name}")
        found = (
            Findings(accounts=list(known))
            if known
            else ask(executor, [spec], case, {"about": "account"})[0][0]
        )
        passes = case.repeats if case.in_step else 0
        runs = [
            Run(account, survey.footprint["code"], passes, case.kind == "total", spec.device == "cpu")
            for account in found.get("accounts", ())
        ]
        firsts = (
            one
            for one in survey.listing.cases
            if (one.kind, case.kind) == ("first_call", "steady_call") and one.group == case.group
        )
        rests = (
            one for one in survey.listing.cases if (one.kind, case.kind) == ("part", "total") and one.repeats
        )
        return cls(
            executor, spec, case, runs, found.get("problem", ""), next(firsts, None), next(rests, None)
        )

    @property
    def seconds(self) -> float:
        """Of one call, less imports."""
        return self.runs[-1].whole / self.runs[-1].account["calls"]

    @property
    def _is_long(self) -> bool:
        return _USUAL_PAIRS * self.seconds > _SECONDS_FOR_A_LESSER_CURE

    def _worth_showing(self, run: Run, found: Iterable[Advice], least: float) -> list[Advice]:
        """One line may be reached in several ways, and is one piece of advice."""
        by_line: dict[tuple[str, Place, str], Advice] = {}
        for one in found:
            # A line may have several slow methods, each with its own cure.
            key = one.kind, one.place, one.text if one.kind == "method" else ""
            if (known := by_line.setdefault(key, one)) is not one:
                known.seconds, known.spots = known.seconds + one.seconds, [*known.spots, *one.spots]
        for one in by_line.values():
            ran = (text for *place, text, _ in run.account["lines"] if tuple(place) == one.place)
            # Only the time of later calls is measured, so a cure of the first call cannot be tried.
            one.edits = [
                edit for edit in one.edits if (edit.splices or edit.variables) and run is self.runs[-1]
            ]
            one.share = min(1.0, one.seconds / run.whole)
            one.bound = max(
                one.share, seconds_in({id(spot): spot for spot in one.spots}.values()) / run.whole
            )
            one.source = run.module(one.place[0]).line(one.place[1]) or next(ran, "")
        steady = run.whole - run.first_compilations

        def matters(advice: Advice) -> bool:
            again = advice.seconds if advice.kind == "recompilation" else seconds_in(advice.spots, _RUNNING)
            is_steady = min(advice.seconds, again) >= max(
                _LEAST_SHARE_OF_THE_STEADY_STATE * steady, 2 * least
            )
            return is_steady or (advice.share >= LEAST_SHARE and advice.seconds >= least)

        return list(filter(matters, by_line.values()))

    def pitfalls(self) -> list[Advice]:
        """Return what the account shows, largest first. Nothing is measured."""
        if not self.runs or not (run := self.runs[-1]).whole:
            return []
        least = _LEAST_SECONDS_OF_A_RUN * run.account["is_cold"]
        found = self._worth_showing(run, [one for find in FINDERS for one in find(run)], least)
        found = sorted(_largest_first(found), key=lambda one: one.is_a_last_resort)
        if (first := self.runs[0]) is not run:
            found += self._worth_showing(first, compilation.find(first), LEAST_SECONDS_PAID_ONCE)
        return found

    def _timed(self, case: Case | None = None) -> Case:
        case = case or self.case
        if self.runs[0].account["imports_jax_plainly"] and self.case.kind == "total":
            return replace(case, address=case.address | {"imports_jax_first": True})
        return case

    def cured(self, edit: Edit) -> Spec:
        variables = merged(self.spec.variables, edit.variables)
        return replace(self.spec, variables=variables, rewritten=source.rewritten(edit.splices))

    def _verdict(self, cured: Spec) -> tuple[Result, Result | None]:
        """Return the verdict on the cure, and that on the first call where this is a row of its own.

        A script is judged after its start-up if the cure shows only there, and does not slow the whole.
        """
        stop = replace(UntilVerdict.of(self.executor.options), watch=0)
        cases = [self._timed(case) for case in (self.case, self.after_start_up) if case]

        def results(pairs: int, *cases: Case) -> Sequence[Result]:
            trial = Trial((self.spec, cured), cases, replace(stop, pause=pairs), among=1)
            return self.executor.run(trial).finished().record.results

        firsts = results(1, self.first_call, self._timed())[:1] if self.first_call else ()
        seen, limit = results(2, *cases)[: len(cases)], math.log(stop.threshold)
        chosen = -1 if -2 * limit < seen[0].worsening < limit and seen[-1].worsening < -2 * limit else 0
        result = seen[chosen]
        if self._is_long and (plain := as_a_plain_gain(result)):
            result = plain
        elif result.worsening < -(limit if self._is_long else limit / 2):
            result = results(_PAIRS_OF_A_PROOF, cases[chosen])[0]
        return result, next(iter(firsts), None)

    def _sameness(self, advice: Advice, edit: Edit) -> Sameness:
        """The edit is checked together with those that have won, as that is the patch which the user gets."""
        status(f"Comparing the results with and without the cure for line {advice.place[1]}")
        together = [*self._patch, *edit.splices] if edit.splices else []
        checked = edit if source.overlap(together) else replace(edit, splices=together)
        checker = Checker(self.executor, self.spec, self.case, self.seconds, checked.splices)
        advice.compared_calls, advice.compared_passes = checker.calls, checker.passes
        return checker.check(self.cured(checked), edit.frozen)

    def _has_gained(self, advice: Advice, edit: Edit) -> bool | None:
        """Time an edit that keeps the results. Returns None if that shows neither a gain nor the lack of one."""
        result, first = self._verdict(self.cured(edit))
        if result.outputs_differ:
            advice.doubt = "they differed while the rewrite was timed"
        elif result.verdict == "faster":
            advice.cure, advice.proof, advice.first_call = edit, result, first
            advice.is_gain_after_start_up = result.name != self.case.name
            if advice.compared_passes and edit.frozen:
                advice.doubt = "a value that the rewrite reads only once may change later in the loop"
            elif not source.overlap([*self._patch, *edit.splices]):
                self._patch += edit.splices
            return True
        advice.was_tried = bool(result.pairs)
        return False if result.worsening_range[0] > -advice.share / 20 else None

    def _holds_up(self, advice: Advice) -> bool:
        """Try its cures until one keeps the results. Returns False if that shows the advice to be wrong."""
        log.info(f"Trying the cure for line {advice.place[1]}")
        for edit in advice.edits[:_MOST_EDITS_TRIED]:
            change, advice.doubt = self._sameness(advice, edit)
            if change and not edit.is_a_guess:
                advice.change = change
                if edit.splices:
                    self.ruled_out.append(advice)
                return False
            if advice.doubt:
                return not advice.needs_proof or (advice.share > _SHARE_WITHOUT_PROOF and not edit.is_a_guess)
            if not change:
                has_gained = self._has_gained(advice, edit)
                return has_gained or not (
                    advice.needs_proof or (has_gained is False and not advice.is_a_start)
                )
        return not advice.needs_proof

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
        if not (places and known) or 2 * len(known) * self.seconds > self.executor.options.budget:
            return []
        # Mostly no setting matters, and one pair with all of them shows that.
        together = Edit(variables=merged(*(one.variables for one in known)))
        status("Trying the settings that undo a change of this release")
        look = inquiry.compare(self.spec, self.cured(together), pause=1)
        if look.pairs and abs(look.worsening) < -bar / 2:
            return []
        for setting in known:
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
                edits=[edit := Edit(variables=setting.variables, setting=f"XLA_FLAGS={setting.setting}")],
                needs_proof=True,
            )
            status(f"Trying {setting.setting}")
            look = inquiry.compare(self.spec, self.cured(edit), pause=1)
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
                is_covered = any((one.kind, one.place) == (advice.kind, advice.place) for one in kept)
                if is_covered or (advice.is_a_last_resort and kept):
                    continue
                allowed = _SECONDS_FOR_A_LESSER_CURE if kept else self.executor.options.budget
                can_try = (
                    advice.edits
                    and self.executor.views
                    and _USUAL_PAIRS * self.seconds * (2 - advice.share) <= allowed
                )
                if (
                    self._holds_up(advice)
                    if can_try
                    else not advice.needs_proof
                    or (
                        advice.share > _SHARE_WITHOUT_PROOF
                        and not all(edit.is_a_guess for edit in advice.edits)
                    )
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
