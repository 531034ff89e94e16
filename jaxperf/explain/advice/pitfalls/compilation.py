"""One compilation takes long, because a loop is unrolled or a large array is built into the program."""

from collections.abc import Iterator

from jaxperf.explain.advice.pitfalls.rows import as_map, as_scan, carried
from jaxperf.explain.advice.reading import Advice, Run, place_of, seconds_in
from jaxperf.probe.account.facts import STAGING
from jaxperf.units import format_value

# The layers of a model are unrolled too, and there are seldom so many.
_LEAST_PASSES = 40
_LEAST_SECONDS = 0.25


def find(run: Run) -> Iterator[Advice]:
    for spot in run.account["spots"]:
        for called in (one for one in spot["called"] if 0 < one["compilations"] < 3 and not one["lists"]):
            if (seconds := seconds_in([spot], STAGING)) < _LEAST_SECONDS:
                continue
            seen = f"{called['name']} takes {format_value(seconds, 'seconds')} to compile"
            path, passes = called["unrolled"] or ([], 0)
            outside = len(spot["path"]) if path[: len(spot["path"])] == spot["path"] else 0
            if passes >= _LEAST_PASSES and (loop := run.loop_around(path[outside:])):
                cure = "lax.scan compiles its body once" if carried(loop) else "vmap compiles its body once"
                text = f"{seen}, as jit unrolls this loop into {passes:,} copies. {cure}."
                yield Advice(
                    "compilation",
                    loop.place,
                    seconds,
                    text,
                    (as_scan if carried(loop) else as_map)(loop),
                    "Updates",
                )
            elif called["constants"] and (made_at := called["made_at"] or (spot["path"] and place_of(spot))):
                name, size = max(
                    ((one["name"], one["size"]) for one in called["constants"]), key=lambda one: one[1]
                )
                text = (
                    f"{seen}, as it captures `{name}`, of {format_value(size, 'bytes')}, "
                    "as a constant. Pass it as an argument."
                )
                yield Advice(
                    "compilation",
                    (made_at[0], made_at[1]),
                    seconds,
                    text,
                    f"def {called['name']}(..., {name}): ...",
                )
