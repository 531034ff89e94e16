"""`explain`: which phase moved, what grew, and which setting brings the speed back."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxperf.deadline import or_leave_open
from jaxperf.errors import JaxperfError
from jaxperf.explain import phases
from jaxperf.explain.advice.advising import Advisor
from jaxperf.explain.advice.reading import Advice
from jaxperf.explain.evidence import Evidence, collect
from jaxperf.explain.inspecting import allowance
from jaxperf.explain.largest import largest_change, unconfirmed
from jaxperf.explain.lines import Lines
from jaxperf.explain.memory import Temporary, find_temporaries
from jaxperf.explain.profiles import Profiles, have_one_jax, lines_of_a_change, watch_both
from jaxperf.explain.settings import Setting, flips_between, settings_for
from jaxperf.judge.programs import ProgramChange
from jaxperf.measure.compare import worst_first
from jaxperf.measure.executor import Executor, Survey
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.measure.untracked import surveyed
from jaxperf.progress import log
from jaxperf.records.diagnoses import Workaround
from jaxperf.records.model import Machine, Result, TargetInfo
from jaxperf.redact import public
from jaxperf.search.axes import axis_between
from jaxperf.search.bisect import culprit_of
from jaxperf.search.bisection import Finding
from jaxperf.search.culprit import Culprit
from jaxperf.search.dependencies import DependencyCheck, check_dependencies
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.reader import OneSided, SpecReader
from jaxperf.targets.spec import Spec

# A setting is a way round if it takes back this much of the change, on a log scale.
_SHARE_TAKEN_BACK = 0.25
# What is left with the setting needs an interval, and no verdict.
_PAIRS_FOR_A_RATIO = 2
# After a longer start, pairs for the phases would take longer than the verdict did. A clear watch will do.
_SECONDS_OF_A_COSTLY_START = 1.0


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
    phases_are_watched: bool = False
    """They were read from one watched run of each side, and not measured in pairs."""
    under_jit: Sequence[Result] = ()
    lines: Lines = field(default_factory=Lines)
    temporaries: Sequence[Temporary] = ()
    evidence: Evidence = field(default_factory=Evidence)
    dependencies: DependencyCheck | None = None
    workarounds: list[Workaround] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    untried: int = 0
    """How many settings the budget had no room for."""
    advice: list[Advice] = field(default_factory=list)
    culprit: Culprit | None = None
    open: list[str] = field(default_factory=list)
    """What the time limit left undone."""
    program_changes: Sequence[ProgramChange] = ()
    were_programs_read: bool = False
    has_callbacks: bool = False
    cause: ProgramChange | None = None
    """The one of those that accounts for the slowdown. None where the programs are alike."""
    unconfirmed: Sequence[Result] = ()
    """The rows that seem to have slowed more than any confirmed one, and that got no verdict."""

    @property
    def settings_may_help(self) -> bool:
        """No setting undoes a change in the program, or one that came without a change of JAX."""
        is_slower = self.result.verdict == "slower" and self.result.basis != "bound"
        return is_slower and not self.cause and not have_one_jax(self.base, self.head)

    @property
    def lacks_an_answer(self) -> bool:
        """There may well be a slowdown, and none was explained."""
        return self.result.verdict != "slower" and bool(
            self.unconfirmed or (self.open and not self.result.changed)
        )


def least_gain(worsening: float, threshold: float) -> float:
    """Return the log ratio that a setting must reach to be a way round a slowdown of this size."""
    return min(-_SHARE_TAKEN_BACK * worsening, -math.log(threshold))


@dataclass
class _Explainer:
    """Each public method fills in one part of the explanation."""

    found: Explanation
    inquiry: Inquiry
    reader: SpecReader
    specs: tuple[Spec, Spec]
    out: Path | None
    """For the report's files. Without it, what only a report would show is left out."""
    survey: Survey | None = None
    on_lines: Callable[[Explanation], None] = lambda found: None
    """Gets the explanation so far, once its lines are known. What follows can take much longer."""
    _undone: dict[str, Result] = field(default_factory=dict)
    """For each setting that helps: base against head with it."""

    _profiles: Profiles | None = None

    def read_programs(self) -> None:
        found = self.found
        if self.out and (
            profiles := watch_both(self.inquiry.executor, self.specs, self.inquiry.case, found.result)
        ):
            self._profiles, found.program_changes, found.cause = profiles, profiles.changes, profiles.cause
            found.were_programs_read, found.has_callbacks = True, profiles.has_callbacks

    def split_into_phases(self) -> None:
        found, case = self.found, self.inquiry.case
        is_costly = self._profiles and self._profiles.seconds_of_a_start > _SECONDS_OF_A_COSTLY_START
        if self._profiles and self._profiles.phase and (found.cause or is_costly):
            found.phase, found.phases = self._profiles.phase, self._profiles.phases
            found.phases_are_watched = True
            return
        if found.result.unit == "bytes":
            found.phase = "memory"
            return
        log.info(f"Splitting {case.name} into phases")
        split = phases.split(self.inquiry, self.specs, found.result, phases.PHASES)
        found.phase = phases.moved_most(case, found.result, split)
        found.phases = phases.worth_showing(case, split)
        if found.phase == "dispatch" and self.out:
            found.under_jit = phases.measured(self.inquiry, self.specs, found.result, phases.UNDER_JIT)

    def read_evidence(self) -> None:
        # The profile of a call that compiles is that of the compiler, and takes as long to make as the call.
        if not self.out or (self.found.cause and self.found.cause.is_in_staging):
            return
        self.found.evidence = collect(
            self.inquiry.executor, self.specs, self.inquiry.case, self.found.result, self.out
        )

    def find_lines(self) -> None:
        found, case = self.found, self.inquiry.case
        if self.out and found.result.unit == "bytes":
            found.temporaries, found.lines = find_temporaries(
                self.inquiry.executor, self.specs, case, found.result.difference
            )
        elif self.out and found.result.unit == "seconds" and found.phase != "import":
            found.lines = lines_of_a_change(
                self.inquiry, self.specs, found.result, found.phase, self._profiles
            )
        self.on_lines(found)

    def check_dependencies(self) -> None:
        log.info("Checking the dependencies")
        self.found.dependencies = check_dependencies(
            self.inquiry, *self.specs, self.found.result, self._undone
        )

    def _try(self, setting: Setting) -> None:
        found, (base, head) = self.found, self.specs
        log.info(f"Trying {setting.setting}")
        tuned = replace(head, variables=merged(head.variables, setting.variables))
        needed = least_gain(found.result.worsening, self.inquiry.stop.threshold)
        if not self.inquiry.race(head, tuned, needed).may_beat(needed):
            return
        gain = self.inquiry.gain(head, tuned)
        if gain.verdict != "faster" or gain.worsening > needed:
            return
        left = self.inquiry.compare(base, tuned, pause=_PAIRS_FOR_A_RATIO)
        if not (gain.outputs_differ and left.outputs_differ):  # The results of either side will do.
            self._undone[setting.setting] = left
            found.workarounds.append(
                Workaround(
                    setting.setting,
                    setting.variable,
                    setting.change,
                    left.ratio,
                    gain.ratio,
                    setting.value,
                    setting.undoes,
                )
            )

    @property
    def _is_undone(self) -> bool:
        """Whether a setting has brought head back to base, so that no other could add anything."""
        return any(left.worsening < math.log(self.inquiry.stop.threshold) for left in self._undone.values())

    def try_settings(self) -> None:
        """The defaults that changed between the sides come first. The others are known to help only with time."""
        found = self.found
        if found.settings_may_help:
            known = (
                one for one in settings_for(found.head.jax, found.head.device) if not one.changes_results
            )
            flips, has_time = flips_between(found.base.jax, found.head.jax), allowance(self.inquiry.executor)
            for setting in sorted(known, key=lambda one: one not in flips):
                # A way round that undoes a changed default is the cause too, and needs no rival.
                if self._is_undone:
                    return
                if setting not in flips and (found.result.unit == "bytes" or found.workarounds):
                    return
                if setting in flips or has_time():
                    self._try(setting)
                    found.tried.append(setting.setting)
                else:
                    found.untried += 1

    def advise(self) -> None:
        """Only a cure of Python's or the compiler's time can take a regression away, and only a large enough one."""
        found, (base, head) = self.found, self.specs
        if (
            not self.survey
            or found.result.verdict != "slower"
            or found.phase not in ("dispatch", *phases.STAGES)
        ):
            return
        accounts = self._profiles.accounts if self._profiles else None
        advisor = Advisor.watching(self.inquiry.executor, head, self.inquiry.case, self.survey, accounts)
        added = 1 - 1 / (found.result.ratio or math.inf)
        for one in advisor.proven([one for one in advisor.pitfalls() if one.share >= added]):
            if not one.cure or self.inquiry.compare(
                base, advisor.cured(one.cure), pause=_PAIRS_FOR_A_RATIO
            ).may_beat(0.0):
                found.advice.append(one)

    def find_culprit(self) -> None:
        if not (self.reader.repository or self.reader.jax_repository):
            return
        try:
            axis = axis_between(*self.specs, self.reader)
        except JaxperfError as error:
            self.found.culprit = Culprit(None, str(error))
            return
        if axis:
            self.found.culprit = culprit_of(
                axis, self.inquiry, Finding(0, len(axis.specs) - 1, self.found.result)
            )

    def fill_in(self) -> None:
        found = self.found
        if found.result.basis == "bound":
            found.evidence.problems.append(
                "One side does not finish, so it cannot be taken apart. Raise --timeout."
            )
        elif found.result.changed:
            for part, fill in (
                ("the programs", self.read_programs),
                ("the phases", self.split_into_phases),
                ("your lines", self.find_lines),
                ("the profiles and the compiled code", self.read_evidence),
                ("the settings that may help", self.try_settings),
                ("the advice", self.advise),
                ("the dependencies", self.check_dependencies),
                ("the commit", self.find_culprit),
            ):
                with or_leave_open(found.open, part):
                    fill()


def explain(
    executor: Executor,
    base: str,
    head: str,
    *,
    out: Path,
    one_sided: Sequence[OneSided] = (OneSided(), OneSided()),
    on_lines: Callable[[Explanation], None] = lambda found: None,
) -> Explanation:
    """Explain the chosen benchmark that changed most. Diffs and traces are written to `out`."""
    with executor.command("explain", base, head, revisits=True):
        reader, stop = SpecReader(executor.options), UntilVerdict.of(executor.options)
        old, new = reader.sides(base, head, one_sided)
        out.mkdir(parents=True, exist_ok=True)
        (old, new), survey = surveyed(executor, (old, new))
        report, change, case = largest_change(executor, (old, new), survey)
        allowed = executor.options.public
        own = [*one_sided[0].words("base", allowed), *one_sided[1].words("head", allowed)]
        command = shlex.join(
            ["jaxperf", "compare", public(base), public(head), "-b", case.name, *own, *reader.arguments()]
        )
        sides, results = executor.targets((old, new)), worst_first(report.record.results)
        found = Explanation(case.name, sides[0], sides[1], report.record.machine, command, change, results)
        found.unconfirmed = unconfirmed(results, report.cases, stop.threshold)
        found.open += [f"the verdict on {name}" for name in report.unfinished]
        _Explainer(
            found, Inquiry(executor, case, stop.after(change)), reader, (old, new), out, survey, on_lines
        ).fill_in()
    return found


def explain_change(inquiry: Inquiry, reader: SpecReader, specs: tuple[Spec, Spec]) -> Explanation:
    """Within another command: measure one benchmark afresh, and explain it if it is slower. It writes no files."""
    base, head = inquiry.targets(*specs)
    report = inquiry.executor.run(Trial(specs, (inquiry.case,), inquiry.stop)).finished()
    change = report.record.results[0]
    found = Explanation(inquiry.case.name, base, head, report.record.machine, "", change, [change])
    if change.verdict == "slower":
        _Explainer(found, inquiry, reader, specs, None).fill_in()
    return found
