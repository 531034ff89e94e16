"""The rows of a whole program, from what its rehearsal saw on each side."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jaxperf.errors import JaxperfError
from jaxperf.probe.forms.form import stem_of
from jaxperf.probe.outline.facts import FunctionSeen, Outline, ProgramPart
from jaxperf.probe.outline.loops import LEAST_PASSES
from jaxperf.probe.outline.marks import OR
from jaxperf.probe.protocol import Address, Reply, Row
from jaxperf.suites.program_rows import WHOLE_RUN, function_row, step_name, step_row, whole_rows
from jaxperf.suites.stopped import StoppedProgram

# A loop or a function gets a row if it has this share of the program's own work on any side.
_REAL_SHARE = 0.05
# The row of all compilation says as much about a quicker first call.
_LEAST_SECONDS_OF_A_FIRST_CALL = 0.25
_MOST_FUNCTIONS = 5
# A pair would repeat such a call or pass only a few times, so those of the whole run tell as much.
_SECONDS_OF_A_LONG_CALL = 0.25


class _Weighty(NamedTuple):
    """A function that holds a real share of the run."""

    name: str
    seen: FunctionSeen
    in_later_calls: bool
    in_first_call: bool
    side: Outline
    """The side on which `seen` was seen."""


class _Outlines:
    def __init__(self, address: Address, replies: Sequence[Reply]) -> None:
        self._address, self._stem = address, stem_of(address)
        self._all = [reply["outline"] for reply in replies if "outline" in reply]
        self._has_died = len(self._all) < len(replies)
        self._was_refused = any("skipped" in reply for reply in replies)
        self._whole = [reply["outline"] for reply in replies if "outline" in reply and "failed" not in reply]

    def _main_loop(self) -> tuple[Outline, str] | None:
        """Return the main loop of the side on which it takes longest."""

        def seconds(side: Outline, label: str) -> float:
            return side["loops"][label]["each"] * side["loops"][label]["passes"]

        found = [(side, side["main"]) for side in self._whole if side["main"]]
        if (named := self._address.get("loop", "none")) == "none":
            found = [
                one for one in found if one[0]["ending"] or seconds(*one) >= _REAL_SHARE * one[0]["seconds"]
            ]
        elif self._whole and not any(side["loops"][label]["passes"] >= LEAST_PASSES for side, label in found):
            loops = [
                label for label, loop in self._whole[0]["loops"].items() if loop["passes"] >= LEAST_PASSES
            ]
            raise JaxperfError(
                f"No loop at {named} makes {LEAST_PASSES} passes or more outside jitted code and generators. "
                + (f"Give --loop one of: {', '.join(loops[:20])}" if loops else "Leave out --loop.")
            )
        return max(found, key=lambda one: (bool(one[0]["ending"]), seconds(*one)), default=None)

    def _functions(self) -> list[_Weighty]:
        seen: dict[str, tuple[FunctionSeen, Outline]] = {}
        shares, first_shares = Counter[str](), Counter[str]()
        # The slowest side shows best which of a function's calls matter.
        for side in sorted(self._whole, key=lambda side: -side["seconds"]):
            for one in side["functions"]:
                key = one["key"]
                seen.setdefault(key, (one, side))
                shares |= Counter({key: one["seconds"] / side["seconds"]})
                if one["staging"] >= _LEAST_SECONDS_OF_A_FIRST_CALL:
                    first_shares |= Counter({key: one["staging"] / (side["seconds"] + side["staging"])})
        # A library's own helpers come and go with its versions.
        shared = {
            key
            for key in seen
            if all(key in {one["key"] for one in side["functions"]} for side in self._whole)
        }
        later, first = (
            {key for key, share in counts.most_common(_MOST_FUNCTIONS) if share >= _REAL_SHARE} & shared
            for counts in (shares, first_shares)
        )
        found, namesakes = [], Counter[str]()
        for key, (one, side) in seen.items():
            namesakes[name := one["name"]] += 1
            if key in later | first:
                name += f" #{namesakes[name]}" if namesakes[name] > 1 else ""
                found.append(_Weighty(name, one, key in later, key in first, side))
        return found

    def _step_of_a_whole_run(self, side: Outline, label: str) -> Row | None:
        counts = [one["loops"][label]["passes"] if label in one["loops"] else 0 for one in self._whole]
        if (passes := min(counts)) < LEAST_PASSES:
            return None
        # The second pass often compiles again, for the types that the first has returned.
        part = ProgramPart(kind="step", loop=label, after=1 + (passes > 2 * LEAST_PASSES), passes=passes)
        loops = [one["loops"][label] for one in (side, *self._whole)]
        part["is_long"] = max(loop["each"] for loop in loops) >= _SECONDS_OF_A_LONG_CALL
        row = step_row(self._stem, part, loops, passes) | {"group": "step", "passes": counts}
        return row | {"rides_with": WHOLE_RUN} if part["is_long"] else row

    def _of_a_whole_run(self, main: tuple[Outline, str] | None) -> list[Row]:
        """A function that is called before the step's turns begin shares the step's process, if it has one."""
        step = main and self._step_of_a_whole_run(*main)
        has_turns = step and step["row"]["after"] > 1 and not step["row"]["is_long"]
        timed: list[tuple[float, Row]] = []
        for name, one, later, first, side in self._functions():
            rows = []
            if first:
                part = ProgramPart(kind="first_call", function=one["key"], call=1)
                rows.append((one["moments"][0], function_row(self._stem, name, part)))
            if later:
                part = ProgramPart(kind="function", function=one["key"], call=one["typical_call"])
                part["is_long"] = one["typical_seconds"] >= _SECONDS_OF_A_LONG_CALL
                rows.append(
                    (one["moments"][1], function_row(self._stem, name, part) | {"repeats": one["calls"]})
                )
            for moment, row in rows:
                row["group"] = "functions"
                if step and has_turns and moment < side["loops"][step["row"]["loop"]]["began"]:
                    row["group"], row["row"]["loop"] = "step", step["row"]["loop"]
                if row["is_cold"] or row["group"] == "functions":
                    row["rides_with"] = WHOLE_RUN
                if step and one["calls_in_loop"] == one["calls"]:
                    row["watched_by"] = step["function"]
                timed.append((moment, row))
        # In the program's own order, so that one run reaches them all.
        functions = [row for _, row in sorted(timed, key=lambda pair: pair[0])]
        if self._was_refused and not step:  # This row will say why the program's parts were not looked for.
            step = Row(
                function=step_name(self._stem), row=ProgramPart(kind="step"), kind="step", group="step"
            )
        return [*functions, *filter(None, [step]), *whole_rows(self._address)]

    def _passes_to_a_failure(self, label: str) -> int:
        """Where a side failed in the rehearsal, the rows must get as far."""
        passes = [
            (side in self._whole, side["loops"][label]["passes"])
            for side in self._all
            if label in side["loops"]
        ]
        # One that died has left no count, and may have run faster than the others.
        beyond = (2 * count for is_whole, count in passes if is_whole and self._has_died)
        return max([0, *beyond, *(count for is_whole, count in passes if not is_whole)])

    def _needs_more_passes_than_a_whole_run(self, label: str) -> bool:
        """A solver that no longer converges as quickly has no known length, so only its whole run shows the change."""
        sides = [
            (side["ending"], side["loops"][label]["passes"]) for side in self._whole if label in side["loops"]
        ]
        whole = [passes for ending, passes in sides if not ending]
        return any(
            ending
            and (ending["passes"] is None or ending["may_end_sooner"])
            and passes > min(whole, default=passes)
            for ending, passes in sides
        )

    def _under_one_name(self, side: Outline, label: str) -> tuple[Outline, str]:
        """Between two revisions the main loop may have moved. Then it is each side's own."""
        own = [label if label in one["loops"] or one not in self._whole else one["main"] for one in self._all]
        name = OR.join(dict.fromkeys([label, *filter(None, own)]))
        for one, its in zip(self._all, own, strict=True):
            if its in one["loops"]:
                one["loops"][name] = one["loops"][its]
        return side, name

    def rows(self) -> list[Row]:
        main = self._main_loop()
        main = main and self._under_one_name(*main)
        if not main or not main[0]["ending"] or self._needs_more_passes_than_a_whole_run(main[1]):
            rows = self._of_a_whole_run(main)
        else:
            functions = [(one.name, one.seen) for one in self._functions() if one.in_later_calls]
            rows = StoppedProgram(self._stem, main[1], self._whole, self._passes_to_a_failure(main[1])).rows(
                functions
            )
        for row in rows:
            if main and row.get("kind") == "step":
                row["estimate"] = [
                    side["loops"][main[1]]["each"] for side in self._whole if main[1] in side["loops"]
                ]
        return rows


def outline_rows(address: Address, replies: Sequence[Reply]) -> list[Row]:
    """Return the rows that are the same on every side. A side that failed still gets those that will say so."""
    return _Outlines(address, replies).rows()
