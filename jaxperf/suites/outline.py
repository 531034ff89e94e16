"""The rows of a whole program, from what its rehearsal saw on each side."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jaxperf.errors import JaxperfError
from jaxperf.probe.forms.form import stem_of
from jaxperf.probe.outline.marks import OR
from jaxperf.probe.outline.watching import LEAST_PASSES
from jaxperf.probe.protocol import Address, FunctionSeen, LoopSeen, Outline, ProgramPart, Reply, Row

STOPPED = "stopped"
"""The group of the rows of a program that is too long to run to its end."""
_LEAST_SECONDS = 0.01
_PARTS = {
    "remaining": ("The script's time less import and compilation.", ["dispatch", "execute"]),
    "import": ("The time that the script spends importing.", ["import"]),
    "compilation": (
        "The time that JAX spends tracing, lowering and compiling for the script.",
        ["trace", "lower", "compile"],
    ),
}
_ALL_PHASES = [phase for _, phases in _PARTS.values() for phase in phases]
# A loop or a function gets a row if it has this share of the program's own work on any side.
_REAL_SHARE = 0.05
# The row of all compilation says as much about a quicker first call.
_LEAST_SECONDS_OF_A_FIRST_CALL = 0.25
_MOST_FUNCTIONS = 5
# A stopped program runs so many passes before its memory is read: the most that every side makes in the time below.
# The rungs lie far apart, so that two rehearsals agree.
_PASSES_BEFORE_MEMORY, _SECONDS_BEFORE_MEMORY = (1000, 250, 50, 10, 2), 2.0
# How many passes a stopped program is taken to make, where they are weighed against its other rows.
_PASSES_OF_A_LONG_RUN = 1e6


def whole_rows(address: Address) -> list[Row]:
    """Return the rows of a program that runs from start to end."""
    stem = stem_of(address)
    times = _PARTS | {"total": ("The script's whole run, from its first line to its exit.", _ALL_PHASES)}
    rows: list[Row] = [
        {
            "function": f"{stem}.{part}",
            "row": part,
            "description": text,
            "phases": phases,
            "floor": _LEAST_SECONDS,
        }
        for part, (text, phases) in times.items()
    ]
    rows[0]["repeats"] = 1
    rows.append(_memory_row(stem, "peak_memory", "The peak resident memory of the script's process."))
    return [row | {"one_run": True} for row in rows]


def _memory_row(stem: str, row: str | ProgramPart, text: str) -> Row:
    return {
        "function": f"{stem}.peak_memory",
        "row": row,
        "unit": "bytes",
        "type": "peakmemory",
        "description": text,
    }


def _step_row(stem: str, part: ProgramPart, loop: LoopSeen, repeats: float) -> Row:
    return {
        "function": f"{stem}.step",
        "row": part,
        "variant": loop["header"],
        "group": "step",
        "in_step": True,
        "repeats": repeats,
        "depth": 1,
        "description": "One pass of the main loop, with its data loading and logging.",
        "notes": [f"a pass of the loop at {part['loop']}; --loop names another"],
    }


def _function_row(stem: str, name: str, part: ProgramPart) -> Row:
    is_first = part["kind"] == "first_call"
    text = "The first call, with its compilation," if is_first else "One call"
    return {
        "function": f"{stem}.{'jit_first_call' if is_first else 'jit'}",
        "params": [name],
        "param_names": ["function"],
        "row": part | {"calls_functions": True},
        "group": "functions",
        "depth": 2,
        "description": f"{text} of a jitted function, on the arguments that the program gave it.",
    }


class _Weighty(NamedTuple):
    """A function that holds a real share of the run."""

    name: str
    seen: FunctionSeen
    in_later_calls: bool
    in_first_call: bool


class _Outlines:
    def __init__(self, address: Address, replies: Sequence[Reply]) -> None:
        self._address, self._stem = address, stem_of(address)
        self._all = [reply["outline"] for reply in replies if "outline" in reply]
        self._has_died = len(self._all) < len(replies)
        self._whole = [reply["outline"] for reply in replies if "outline" in reply and "failed" not in reply]

    def _main_loop(self) -> tuple[Outline, str] | None:
        """Return the main loop of the side on which it takes longest."""

        def seconds(side: Outline, label: str) -> float:
            return side["loops"][label]["each"] * side["loops"][label]["passes"]

        found = [(side, side["main"]) for side in self._whole if side["main"]]
        if (named := self._address.get("loop", "none")) == "none":
            found = [
                one
                for one in found
                if one[0]["is_stopped"] or seconds(*one) >= _REAL_SHARE * one[0]["seconds"]
            ]
        elif self._whole and not any(side["loops"][label]["passes"] >= LEAST_PASSES for side, label in found):
            loops = [
                label for label, loop in self._whole[0]["loops"].items() if loop["passes"] >= LEAST_PASSES
            ]
            raise JaxperfError(
                f"No loop at {named} makes {LEAST_PASSES} passes or more outside jitted code and generators. "
                + (f"Give --loop one of: {', '.join(loops[:20])}" if loops else "Leave out --loop.")
            )
        return max(found, key=lambda one: (one[0]["is_stopped"], seconds(*one)), default=None)

    def _functions(self) -> list[_Weighty]:
        seen: dict[str, FunctionSeen] = {}
        shares, first_shares = Counter[str](), Counter[str]()
        # The slowest side shows best which of a function's calls matter.
        for side in sorted(self._whole, key=lambda side: -side["seconds"]):
            for one in side["functions"]:
                key = one["key"]
                seen.setdefault(key, one)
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
        for key, one in seen.items():
            namesakes[name := one["name"]] += 1
            if key in later | first:
                name += f" #{namesakes[name]}" if namesakes[name] > 1 else ""
                found.append(_Weighty(name, one, key in later, key in first))
        return found

    def _of_a_whole_run(self, main: tuple[Outline, str] | None) -> list[Row]:
        timed: list[tuple[float, Row]] = []
        for name, one, later, first in self._functions():
            if first:
                part = ProgramPart(kind="first_call", function=one["key"], call=1)
                timed.append((one["moments"][0], _function_row(self._stem, name, part)))
            if later:
                part = ProgramPart(kind="function", function=one["key"], call=one["typical_call"])
                row = _function_row(self._stem, name, part) | {"repeats": one["calls"]}
                timed.append((one["moments"][1], row))
        # In the program's own order, so that one run reaches them all.
        rows = [row for _, row in sorted(timed, key=lambda pair: pair[0])]
        if main:
            side, label = main
            passes = min(one["loops"][label]["passes"] if label in one["loops"] else 0 for one in self._whole)
            if passes >= LEAST_PASSES:
                # The second pass often compiles again, for the types that the first has returned.
                part = ProgramPart(
                    kind="step", loop=label, after=1 + (passes > 2 * LEAST_PASSES), passes=passes
                )
                rows.append(_step_row(self._stem, part, side["loops"][label], passes))
        return [*rows, *whole_rows(self._address)]

    def _passes_before_memory(self, label: str) -> int:
        loops = [side["loops"][label] for side in self._whole if label in side["loops"]]
        fitting = (
            count
            for count in _PASSES_BEFORE_MEMORY
            if all(
                count < loop["passes"] and count * loop["each"] <= _SECONDS_BEFORE_MEMORY for loop in loops
            )
        )
        # Where a side failed in the rehearsal, the row must get as far.
        failed = (
            side["loops"][label]["passes"]
            for side in self._all
            if side not in self._whole and label in side["loops"]
        )
        # One that died has left no count, and may have run faster than the others.
        beyond = (2 * loop["passes"] for loop in loops if self._has_died)
        return max([next(fitting, 1), *failed, *beyond])

    def _of_a_stopped_run(self, side: Outline, label: str) -> list[Row]:
        """One process serves all its rows, as its start may be long."""
        loop, after = side["loops"][label], self._passes_before_memory(label)
        functions = [
            (name, one) for name, one, later, _ in self._functions() if later and one["calls_in_loop"] > 2
        ]
        start = ProgramPart(kind="first_step", loop=label, calls_functions=bool(functions))
        later = start | {"after": after}
        stopped = f"over its first {after:,} passes; it is stopped in its loop, and what follows that is not measured"
        rows: list[Row] = [
            {
                "function": f"{self._stem}.first_step",
                "row": start,
                "description": "From the script's first line to the end of its main loop's first pass.",
                "phases": _ALL_PHASES,
            },
            _memory_row(
                self._stem, later | {"kind": "peak_memory"}, "The peak resident memory of its first passes."
            )
            | {"notes": [stopped]},
            *(
                _function_row(
                    self._stem, name, later | {"kind": "function", "function": one["key"], "call": 1}
                )
                | {"repeats": one["calls_in_loop"] / loop["passes"] * _PASSES_OF_A_LONG_RUN}
                for name, one in functions
            ),
            _step_row(self._stem, later | {"kind": "step"}, loop, _PASSES_OF_A_LONG_RUN),
        ]
        return [row | {"group": STOPPED, "one_run": True, "variant": loop["header"]} for row in rows]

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
        return self._of_a_stopped_run(*main) if main and main[0]["is_stopped"] else self._of_a_whole_run(main)


def outline_rows(address: Address, replies: Sequence[Reply]) -> list[Row]:
    """Return the rows that are the same on every side. A side that failed still gets those that will say so."""
    return _Outlines(address, replies).rows()
