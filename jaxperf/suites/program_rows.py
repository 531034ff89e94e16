"""The rows that a whole program can have, each with its name and its description."""

import math
from collections.abc import Sequence

from jaxperf.probe.forms.form import stem_of
from jaxperf.probe.outline.facts import LoopSeen, ProgramPart
from jaxperf.probe.protocol import Address, Row

LEAST_SECONDS = 0.01
WHOLE_RUN = "whole run"
"""The group of the rows of a program that runs from start to end."""
_PARTS = {
    "remaining": ("The script's time less import and compilation.", ["dispatch", "execute"]),
    "import": ("The time that the script spends importing.", ["import"]),
    "compilation": (
        "The time that JAX spends tracing, lowering and compiling for the script.",
        ["trace", "lower", "compile"],
    ),
}
ALL_PHASES = [phase for _, phases in _PARTS.values() for phase in phases]


def memory_row(stem: str, row: str | ProgramPart, text: str) -> Row:
    return {
        "function": f"{stem}.peak_memory",
        "row": row,
        "unit": "bytes",
        "type": "peakmemory",
        "description": text,
        "is_cold": True,
    }


def whole_rows(address: Address) -> list[Row]:
    """Return the rows of a program that runs from start to end."""
    stem = stem_of(address)
    times = _PARTS | {"total": ("The script's whole run, from its first line to its exit.", ALL_PHASES)}
    rows: list[Row] = [
        {
            "function": f"{stem}.{part}",
            "row": part,
            "kind": "total" if part == "total" else "part",
            "description": text,
            "phases": phases,
            "floor": LEAST_SECONDS,
        }
        for part, (text, phases) in times.items()
    ]
    rows[0]["repeats"] = 1
    rows.append(memory_row(stem, "peak_memory", "The peak resident memory of the script's process."))
    return [
        row | {"group": WHOLE_RUN, "one_run": True, "is_cold": True, "times_the_start": True} for row in rows
    ]


def step_name(stem: str) -> str:
    return f"{stem}.step"


def step_row(stem: str, part: ProgramPart, loops: Sequence[LoopSeen], repeats: float) -> Row:
    """`loops` has the main loop as each side saw it."""
    if slowdowns := [loop["backlog"] for loop in loops if loop["backlog"]]:
        # Halfway to the loader's own speed, and rounded so that two rehearsals agree.
        part = part | {"backlog": 2 ** max(0.3, math.floor(math.log2(min(slowdowns)) / 2))}
    return {
        "function": step_name(stem),
        "row": part,
        "variant": loops[0]["header"],
        "kind": "step",
        "repeats": repeats,
        "description": "One pass of the main loop, with its data loading and logging.",
        "notes": [f"a pass of the loop at {part['loop']}; --loop names another"],
    }


def function_row(stem: str, name: str, part: ProgramPart) -> Row:
    is_first = part["kind"] == "first_call"
    text = "The first call, with its compilation," if is_first else "One call"
    return {
        "function": f"{stem}.{'jit_first_call' if is_first else 'jit'}",
        "params": [name],
        "param_names": ["function"],
        "row": part | {"calls_functions": True},
        "kind": "jitted",
        "is_cold": is_first,
        "description": f"{text} of a jitted function, on the arguments that the program gave it.",
    }
