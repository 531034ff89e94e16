"""Whether a cure leaves a program's results as they are. Both versions run to their end, and are compared in full."""

import ast
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from jaxperf.explain.advice import source
from jaxperf.explain.advice.source import Splice
from jaxperf.explain.inspecting import ask
from jaxperf.judge.agreement import effects_agree
from jaxperf.measure.executor import Executor
from jaxperf.probe.forms import form_named
from jaxperf.probe.forms.program import ProgramForm
from jaxperf.probe.witness.facts import Effect, EffectKind, Frozen, Testimony, Watchlist
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec

# A benchmark that can be repeated has no end, so it is called as often as fits into this time.
_SECONDS_OF_CALLS, _LEAST_CALLS, _MOST_CALLS = 2.0, 10, 1000
_Key = tuple[EffectKind, str, str]


class Sameness(NamedTuple):
    """The results are the same if both texts are empty. Each is a clause for the user."""

    change: str = ""
    """What the cure was seen to change."""
    doubt: str = ""
    """Why not everything could be compared."""


class _RunFailed(Exception):
    pass


def _by_key(testimony: Testimony) -> dict[_Key, Effect]:
    return {(one["kind"], one["name"], one["part"]): one for one in testimony["effects"]}


def _differing(old: dict[_Key, Effect], new: dict[_Key, Effect]) -> list[_Key]:
    """A rewrite may add or remove a variable, but no output."""
    return [
        key
        for key in old | new
        if (not effects_agree(old[key], new[key]) if key in old and key in new else key[0] != "keeps")
    ]


def _in_words(key: _Key) -> str:
    kind, name, _ = key
    words = {"saves": f"the file {os.path.basename(name)}", "keeps": f"the final value of `{name}`"}
    return words.get(kind, f"what the program {kind}")


def _unbound(splices: Sequence[Splice]) -> set[str]:
    """Return the names that the rewrite assigns less often, such as the variable of a loop that it removes."""

    def stores(text: str) -> Counter[str]:
        names = (node for node in ast.walk(source.parse(text)) if isinstance(node, ast.Name))
        return Counter(node.id for node in names if isinstance(node.ctx, ast.Store))

    originals = {one.file: one.original.decode() for one in splices}
    counts = [(stores(originals[file]), stores(text)) for file, text in source.rewritten(splices).items()]
    return {name for old, new in counts for name in old - new}


@dataclass(frozen=True)
class Checker:
    executor: Executor
    spec: Spec
    case: Case
    seconds: float
    """Of one call."""
    splices: Sequence[Splice]

    @property
    def _is_a_program(self) -> bool:
        return isinstance(form_named(self.case.address["form"]), ProgramForm)

    @property
    def calls(self) -> int | None:
        """How many calls are compared. None for a script, which is compared whole."""
        fitting = int(_SECONDS_OF_CALLS / max(self.seconds, 1e-6))
        return None if self._is_a_program else max(_LEAST_CALLS, min(fitting, _MOST_CALLS))

    @property
    def passes(self) -> int | None:
        """After how many passes the loop is ended, for a script that would take too long to run twice."""
        if not self.case.stop or self.case.repeats * self.seconds <= self.executor.options.budget / 4:
            return None
        return max(_LEAST_CALLS, min(int(_SECONDS_OF_CALLS / max(self.seconds, 1e-6)), _MOST_CALLS))

    def _whole(self) -> Case:
        """A cure for one step or one call changes the whole program."""
        address = self.case.address
        row = form_named(address["form"]).whole_row(address.get("row"))
        return replace(self.case, address=address | {"row": row}, kind="benchmark")

    def _testimony(self, spec: Spec, frozen: Iterable[Frozen] = (), run: int = 1) -> Testimony:
        cut = (self.case.stop["loops"], self.passes) if self.case.stop and self.passes else None
        watchlist = Watchlist(
            calls=self.calls or 1, seconds=self.executor.options.budget, frozen=list(frozen), cut=cut
        )
        (found,) = ask(
            self.executor, [spec], self._whole(), {"about": "effects", "watchlist": watchlist}, run
        )[-1]
        if "testimony" not in found:
            raise _RunFailed(found.get("problem", "it gave no answer"))
        return found["testimony"]

    def _telling(self, keys: Iterable[_Key]) -> list[_Key]:
        unbound = _unbound(self.splices)
        return [key for key in keys if key[0] != "keeps" or key[1].rpartition(".")[2] not in unbound]

    def check(self, cured: Spec, frozen: Sequence[Frozen]) -> Sameness:
        try:
            return self._check(cured, frozen)
        except _RunFailed as failure:
            return Sameness(doubt=f"it fails before its end ({failure})")

    def _check(self, cured: Spec, frozen: Sequence[Frozen]) -> Sameness:
        before = self._testimony(self.spec, frozen)
        if name := before["changed"]:
            return Sameness(f"`{name}` changes during the run, and the rewrite would keep its first value")
        if before["problem"]:
            return Sameness(doubt=before["problem"])
        try:
            after = self._testimony(cured)
        except _RunFailed as failure:
            return Sameness(f"the program fails with the rewrite ({failure})")
        if after["problem"]:
            return Sameness(doubt=f"with the rewrite, {after['problem']}")
        old, new = _by_key(before), _by_key(after)
        if differing := self._telling(_differing(old, new)):
            if problem := (again := self._testimony(self.spec, frozen, run=2))["problem"]:
                return Sameness(doubt=problem)
            varying = _differing(old, _by_key(again))
            if steady := [key for key in differing if key not in varying]:
                return Sameness(f"the rewrite changes {_in_words(steady[0])}")
            if outputs := [key for key in differing if key[0] != "keeps"]:
                return Sameness(doubt=f"{_in_words(outputs[0])} differs from one run to the next")
        compared = self._telling((old.keys() & new.keys()) - set(differing))
        if any(key[0] != "keeps" or (self._is_a_program and old[key]["sums"]) for key in compared):
            return Sameness()
        return Sameness(doubt="it returns, prints and saves nothing")
