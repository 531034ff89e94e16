"""Explains a change in memory by the temporary bytes of the jitted functions, and by their lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jaxperf.explain.inspecting import ask
from jaxperf.explain.lines import LEAST_SHARE, Line, Lines, Place, numbered_as_in_head, shown_path
from jaxperf.measure.executor import Executor
from jaxperf.progress import status
from jaxperf.redact import public
from jaxperf.suites.case import Case
from jaxperf.targets.spec import Spec


@dataclass(frozen=True)
class Temporary:
    """The bytes that a function needs beside its arguments and results."""

    function: str
    base: int
    head: int


def find_temporaries(
    executor: Executor, specs: Sequence[Spec], case: Case, change: float
) -> tuple[list[Temporary], Lines]:
    """Return the functions and the lines that hold a real share of a change of so many bytes."""
    status("Reading the memory of the compiled programs")
    (sides,) = ask(executor, specs, case, {"about": "temporaries"})
    if problem := next(filter(None, (side.get("problem") for side in sides)), None):
        return [], Lines(how=public(f"The compiled programs could not be read: {problem}"))

    def matters(base: float, head: float) -> bool:
        return (head - base) / change >= LEAST_SHARE

    old, new = ({one["function"]: one for one in reversed(side["temporaries"])} for side in sides)
    sizes = (Temporary(name, old[name]["bytes"], new[name]["bytes"]) for name in old if name in new)
    grown = sorted(
        (one for one in sizes if matters(one.base, one.head)), key=lambda one: (one.base - one.head) / change
    )
    if not grown:
        return [], Lines(
            how="No jitted function's temporary bytes account for it, as far as both sides report them."
        )
    base, head, sources = Counter[Place](), Counter[Place](), {}
    for made, side, renumber in ((base, old, numbered_as_in_head(specs, executor.suite)), (head, new, list)):
        for cost in renumber([cost for one in grown for cost in side[one.function]["lines"]]):
            place = cost["path"][0][0], cost["path"][0][1]
            made[place] += round(cost["seconds"])
            sources[place] = cost["source"]
    how = "These are the bytes of the arrays that XLA writes out for each line."
    added = {place: head[place] - base[place] for place in sources if matters(base[place], head[place])}
    if not added:
        how = "Both sides write out the same arrays, and one reuses less memory for them. These are the largest."
        added = {place: head[place] for place in sources if head[place] >= LEAST_SHARE * abs(change)}
    whole = max(abs(change), abs(sum(added.values())))
    lines = [
        Line(shown_path(place[0]), abs(place[1]), sources[place], base[place], head[place], abs(size) / whole)
        for place, size in added.items()
    ]
    return grown, Lines(
        sorted(lines, key=lambda line: -line.share), how if lines else "No line stands out.", "bytes"
    )
