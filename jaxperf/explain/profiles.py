"""Compares one watched run of each side. It shows what changed in the program before anything more is timed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from jaxperf.explain import phases
from jaxperf.explain.advice.pitfalls.recompilation import trigger_of
from jaxperf.explain.advice.reading import Run, place_of, seconds_in
from jaxperf.explain.inspecting import ask
from jaxperf.explain.lines import LEAST_SHARE, Line, Lines, Place, find_lines, shown_path
from jaxperf.judge.programs import ProgramChange, program_changes
from jaxperf.measure.executor import Executor
from jaxperf.probe.account.facts import PARTS, STAGING, Account, Part, Spot
from jaxperf.probe.inspection.facts import (
    ARITHMETIC,
    CALLBACKS,
    COMPILATIONS_OF,
    CONDITIONAL,
    EAGER_OPERATIONS,
    FETCHES,
    GUARDED_CALLBACKS,
    Program,
    Trait,
)
from jaxperf.progress import status
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec

# Below this, programs differ as they do between any two releases of JAX.
_NOTABLE_FACTOR = 1.25
# One watched run is noisy, so it names a phase only if that has this much of the change.
_CLEAR_SHARE = 0.6
_REAL_SHARE = 0.2
_PARTS_OF_A_PHASE: dict[str, Sequence[Part]] = {
    **{stage: [stage] for stage in STAGING},
    "dispatch": ["dispatch", "host"],
    "execute": ["execute"],
}


def _traits_at(run: Run, spot: Spot) -> Iterator[Trait]:
    file, line = place_of(spot) if spot["path"] else ("", 0)
    source = run.module(file).line(line)
    here = Trait(
        kind="operation", what="", amount=0, unit="count", file=file, line=line, source=source, within=""
    )
    yield from spot["traits"]
    yield here | {"what": EAGER_OPERATIONS, "amount": spot["operations"], "within": spot["operations_within"]}
    yield here | {"what": FETCHES, "amount": spot["fetches"]}
    for one in spot["compiled"]:
        # A first call compiles everything once, under names that differ between releases.
        repeated = one["count"] - run.account["is_cold"]
        if repeated and one["seconds"] * repeated / one["count"] >= LEAST_SHARE * run.whole:
            again: Trait = here | {
                "kind": "compilation",
                "what": COMPILATIONS_OF + one["name"],
                "amount": repeated,
            }
            yield again | {"within": one["within"], "why": trigger_of(spot, one)}


def _program(name: str, run: Run) -> Program:
    traits = (trait for spot in run.account["spots"] for trait in _traits_at(run, spot) if trait["amount"])
    # A library's operations are counted once for each program, however often that ran.
    calls = run.account["calls"]
    return Program(
        function=name,
        traits=[
            one if one["kind"] == "library" else one | {"amount": one["amount"] / calls} for one in traits
        ],
    )


def _each_call(run: Run, parts: Sequence[Part]) -> float:
    return seconds_in(run.account["spots"], parts) / run.account["calls"]


@dataclass(frozen=True)
class Profiles:
    name: str
    base: Run
    head: Run
    change: Result
    accounts: Sequence[Account]
    """All of head's."""
    has_one_jax: bool

    def _share(self, parts: Sequence[Part]) -> float:
        """Return how much of the change lies in these parts."""
        grown, whole = (_each_call(self.head, one) - _each_call(self.base, one) for one in (parts, PARTS))
        return grown / max(whole, self.change.difference / 2) if self.change.difference > 0 else 0.0

    def _fits(self, change: ProgramChange) -> bool:
        """Whether the time was added in the phases in which a change of this kind would show."""
        if change.is_in_staging:
            return self._share(STAGING) >= _REAL_SHARE
        if change.at["kind"] == "library":
            return not change.base and self.has_one_jax
        if change.what in (EAGER_OPERATIONS, FETCHES):
            return self._share(["dispatch", "host"]) >= _REAL_SHARE
        if change.what in (CALLBACKS, GUARDED_CALLBACKS):
            return self._share(STAGING) < _CLEAR_SHARE
        return self._share(["execute"]) >= _REAL_SHARE

    @cached_property
    def changes(self) -> list[ProgramChange]:
        programs = [_program(self.name, run) for run in (self.base, self.head)]
        if len({any(one["what"] == ARITHMETIC for one in side["traits"]) for side in programs}) > 1:
            return []  # One side's program was not seen, which is no sign that it computes nothing.
        found = program_changes(programs[:1], programs[1:])
        marked = (replace(one, is_of_a_first_call=self.head.account["is_cold"]) for one in found)
        return sorted(marked, key=lambda one: not self._fits(one))

    @cached_property
    def cause(self) -> ProgramChange | None:
        """The first change in the program that fits where the time was added. None if the programs are alike."""
        does_more = any(one.what == ARITHMETIC and _is_notable(one) for one in self.changes)

        def is_telling(change: ProgramChange) -> bool:
            """Two releases of JAX trace the same code to other loops and types, and mostly to no effect."""
            if change.what == CONDITIONAL:  # Unless the work has gone with its cond.
                return not any(one.what == ARITHMETIC and not one.has_grown for one in self.changes)
            if change.at["kind"] == "type":
                return change.share >= _CLEAR_SHARE and bool(change.replaces)
            is_structure = change.at["kind"] in ("loop", "branch") and change.what != GUARDED_CALLBACKS
            return self.has_one_jax or does_more or not is_structure

        return next(
            (one for one in self.changes if _is_notable(one) and self._fits(one) and is_telling(one)), None
        )

    @property
    def phase(self) -> str | None:
        """The phase that has most of the change, if the watch leaves no doubt of it."""
        if self._share(STAGING) >= _CLEAR_SHARE:
            return max(STAGING, key=lambda stage: self._share([stage]))
        return next(
            (name for name, parts in _PARTS_OF_A_PHASE.items() if self._share(parts) >= _CLEAR_SHARE), None
        )

    @property
    def has_callbacks(self) -> bool:
        return any(one["kind"] == "callback" for spot in self.head.account["spots"] for one in spot["traits"])

    @property
    def seconds_of_a_start(self) -> float:
        """What a new process of head takes until its first call is over."""
        return self.accounts[0]["importing"] + seconds_in(self.accounts[0]["spots"])

    @property
    def phases(self) -> list[Result]:
        values = {
            name: [_each_call(run, parts) for run in (self.base, self.head)]
            for name, parts in _PARTS_OF_A_PHASE.items()
        }
        note = "from one watched run of each side, so this has no verdict"
        return [
            Result(
                name,
                "unsure",
                "seconds",
                head / base if base and head else None,
                None,
                base,
                head,
                1,
                (note,),
            )
            for name, (base, head) in values.items()
            if base or head
        ]

    @property
    def own_line(self) -> Lines | None:
        """The line of a callback or of more compilation. Timing the lines one by one would add nothing to it."""
        if not (cause := self.cause) or not cause.at["file"]:
            return None
        is_in_staging = cause.is_in_staging or (cause.at["kind"] == "library" and self.phase in STAGING)
        if not (is_in_staging or cause.what in (CALLBACKS, GUARDED_CALLBACKS)):
            return None
        share = min(1.0, self._share(STAGING if is_in_staging else PARTS))
        line = Line(
            shown_path(cause.at["file"]),
            cause.at["line"],
            cause.at["source"],
            self.change.base,
            self.change.head or 0.0,
            share,
        )
        return Lines(
            [line], "This line was read from the two programs. The times are those of the whole call."
        )

    @property
    def also_in_python(self) -> set[Place] | None:
        """Where compiled code and Python both got slower: the lines that only wait for compiled code."""
        if min(self._share(["execute"]), self._share(["dispatch", "host"])) < _REAL_SHARE:
            return None
        waiting = (one for one in self.head.spots if one["seconds"]["execute"] > seconds_in([one]) / 2)
        return {(shown_path(place_of(spot)[0]), place_of(spot)[1]) for spot in waiting}


def _is_notable(change: ProgramChange) -> bool:
    return change.is_for_the_worse and change.factor >= _NOTABLE_FACTOR


def have_one_jax(base: TargetInfo, head: TargetInfo) -> bool:
    return (base.jax, base.jaxlib) == (head.jax, head.jaxlib)


def watch_both(executor: Executor, specs: Sequence[Spec], case: Case, change: Result) -> Profiles | None:
    """Return None for a row that is no time of a call, or if a side cannot be watched."""
    if change.unit != "seconds" or case.is_projected or change.verdict != "slower":
        return None
    status("Reading both programs")
    (sides,) = ask(executor, specs, case, {"about": "account", "at_once": True})
    if not all(side.get("accounts") for side in sides):
        return None
    which = 0 if phases.is_first_call(case, change) else -1
    base, head = (Run(side["accounts"][which]) for side in sides)
    return Profiles(
        case.name, base, head, change, sides[1]["accounts"], have_one_jax(*executor.targets(specs))
    )


def lines_of_a_change(
    inquiry: Inquiry, specs: Sequence[Spec], change: Result, phase: str | None, profiles: Profiles | None
) -> Lines:
    if profiles and (lines := profiles.own_line):
        return lines
    first_call = phases.is_first_call(inquiry.case, change)
    waiting = profiles.also_in_python if profiles else None
    return find_lines(inquiry.executor, specs, inquiry.case, phase, change.difference, first_call, waiting)
