"""The rows of a program that is too long to run to its end. One process serves them all, as its start may be long."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxperf.probe.outline.facts import (
    EndingSeen,
    FunctionSeen,
    LoopSeen,
    Outline,
    ProgramPart,
    Stop,
    Unmeasured,
)
from jaxperf.probe.outline.loops import MILESTONES
from jaxperf.probe.outline.marks import OR
from jaxperf.probe.outline.watching import LONGEST_SECONDS, watched_passes
from jaxperf.probe.protocol import Row
from jaxperf.suites.program_rows import (
    ALL_PHASES,
    LEAST_SECONDS,
    function_row,
    memory_row,
    step_name,
    step_row,
)

STOPPED = "stopped"
"""The group of these rows."""
# Memory is read after as many passes as every side makes in this time, or fewer if it has settled by then.
_SECONDS_BEFORE_MEMORY = 2.0
# How many passes a loop of unknown length is taken to make, where they are weighed against its other rows.
_PASSES_OF_A_LONG_RUN = 1e6
# Even if such a start is timed a fifth too long, the whole run is off by only 2%.
_SHARE_OF_A_LIGHT_START = 0.1


def unmeasured(place: str, why: str) -> Unmeasured:
    file, _, line = place.partition(OR)[0].rpartition(":")
    return {"file": file, "line": abs(int(line)), "why": why}


@dataclass(frozen=True)
class StoppedProgram:
    stem: str
    label: str
    """Of its main loop."""
    sides: Sequence[Outline]
    """Those that did not fail. Not all of them need have been stopped."""
    reach: int
    """The passes that it takes to meet a failure that another side had in the rehearsal."""

    @property
    def _loops(self) -> list[LoopSeen]:
        return [side["loops"][self.label] for side in self.sides if self.label in side["loops"]]

    @property
    def _endings(self) -> list[EndingSeen]:
        return [side["ending"] for side in self.sides if side["ending"]]

    @property
    def _lengths(self) -> list[int | None]:
        """A side that was stopped in another loop has counted that one's passes, so the others speak for it."""
        sides = [side for side in self.sides if self.label in side["loops"]]
        counts = [
            side["ending"]["passes"] if side["ending"] else side["loops"][self.label]["passes"]
            for side in sides
        ]
        is_right = [not side["ending"] or side["main"] in self.label.split(OR) for side in sides]
        stand_in = next((count for count, right in zip(counts, is_right, strict=True) if right), None)
        return [count if right else stand_in for count, right in zip(counts, is_right, strict=True)]

    def _passes_before_memory(self) -> int:
        fitting = (
            count
            for count in (1, 2, *MILESTONES)
            if all(
                count < loop["passes"] and count * loop["each"] <= _SECONDS_BEFORE_MEMORY
                for loop in self._loops
            )
        )
        settled = max(loop["settled"] or MILESTONES[-1] for loop in self._loops)
        return max(min(max(fitting, default=1), settled), self.reach)

    def _why_it_has_no_ending(self) -> Unmeasured | None:
        """An ending that is long on one side only is the very change that is being looked for, and is measured."""
        for ending in self._endings:
            if ending["outcome"] == "overran_in_a_visit":
                why = f"a later pass of the loop reaches this line, and takes over {LONGEST_SECONDS:g} s"
                return unmeasured(ending["place"], why)
        if sum(ending["outcome"] == "overran" for ending in self._endings) < len(self.sides):
            return None
        why = f"what follows the loop was still running here after {LONGEST_SECONDS:g} s"
        return unmeasured(self._endings[-1]["place"], why)

    def _cuts(self) -> dict[str, int]:
        """Every side makes the same passes of a loop that any had to cut, in powers of two so that rehearsals agree."""
        cuts: dict[str, int] = {}
        for label, passes in (cut for ending in self._endings for cut in ending["cuts"].items()):
            cuts[label] = min(1 << passes.bit_length() - 1, cuts.get(label, passes))
        return dict(sorted(cuts.items()))

    def _has_a_weighty_start(self) -> bool:
        """Otherwise the start counts as it was timed while the sides loaded, with the rehearsal's compile times."""
        return any(
            loop["began"] > _SHARE_OF_A_LIGHT_START * loop["each"] * (passes or 0)
            for loop, passes in zip(self._loops, self._lengths, strict=True)
        )

    def _ending_rows(self, later: ProgramPart) -> list[Row]:
        part = later | {
            "kind": "ending",
            "cuts": self._cuts(),
            "tests": sorted({test for ending in self._endings for test in ending["tests"]}),
            "watched": watched_passes(max(loop["each"] for loop in self._loops)),
            "is_short": all(ending["is_short"] for ending in self._endings),
        }
        both: Row = {"function": "", "row": part, "kind": "part", "repeats": 1, "phases": ALL_PHASES}
        after_loop = both | {
            "function": f"{self.stem}.after_loop",
            "needs": [step_name(self.stem)],
            "floor": LEAST_SECONDS,
            "description": "What follows the main loop, in every epoch and at the end.",
        }
        parts = (
            ("first_step", "step", "after_loop") if self._has_a_weighty_start() else ("step", "after_loop")
        )
        total = both | {
            "function": f"{self.stem}.total",
            "needs": [f"{self.stem}.{name}" for name in parts],
            "is_cold": "first_step" in parts,
            "kind": "projection",
            "description": "The script's whole run, projected from its start, some of its passes and its ending.",
        }
        is_known = [ending["passes"] is not None for ending in self._endings if ending["outcome"] == "ended"]
        return [after_loop, total] if all(is_known) and any(self._lengths) else [after_loop]

    def rows(self, functions: Sequence[tuple[str, FunctionSeen]]) -> list[Row]:
        loops, after, missing = self._loops, self._passes_before_memory(), self._why_it_has_no_ending()
        in_loop = [(name, one) for name, one in functions if one["calls_in_loop"] > 2]
        start = ProgramPart(
            kind="first_step", loop=self.label, calls_functions=bool(in_loop), is_stopped=True
        )
        start["other_loops"] = sorted({*self._cuts(), *(label for loop in loops for label in loop["around"])})
        later = start | {"after": max(min(after, MILESTONES[0]), self.reach)}
        if known := list(filter(None, self._lengths)):
            later["passes"] = min(known)
        repeats = min(known, default=_PASSES_OF_A_LONG_RUN)
        memory: ProgramPart = later | {"kind": "peak_memory", "after": after}
        rows: list[Row] = [
            {
                "function": f"{self.stem}.first_step",
                "row": start,
                "kind": "part",
                "description": "From the script's first line to the end of its main loop's first pass.",
                "phases": ALL_PHASES,
                "is_cold": True,
                "times_the_start": True,
            },
            memory_row(self.stem, memory, "The peak resident memory of its first passes.")
            | {"notes": [f"over its first {after:,} passes" if after > 1 else "over its first pass"]},
            *(
                function_row(self.stem, name, later | {"kind": "function", "function": one["key"], "call": 1})
                | {
                    "repeats": one["calls_in_loop"] / loops[0]["passes"] * repeats,
                    "watched_by": step_name(self.stem),
                }
                for name, one in in_loop
            ),
            step_row(self.stem, later | {"kind": "step"}, loops, repeats),
            *(() if missing else self._ending_rows(later)),
        ]
        last = self.sides[-1]["ending"]
        stop = Stop(
            loop=self.label,
            loops=[self.label, *start["other_loops"]],
            passes=self._lengths,
            least_passes=later["after"],
            unmeasured=[missing] if missing else [],
            not_run=last["not_run"] if last else {},
        )
        shared: Row = {
            "function": "",
            "row": "",
            "group": STOPPED,
            "one_run": True,
            "variant": loops[0]["header"],
        }
        return [shared | row | {"stop": stop, "order": order} for order, row in enumerate(rows)]
