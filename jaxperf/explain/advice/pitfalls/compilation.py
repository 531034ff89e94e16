"""One compilation takes long, because a loop is unrolled or a large array is built into the program."""

import ast
from collections.abc import Iterator

from jaxperf.explain.advice.reading import Advice, Edit, Run, place_of, seconds_in
from jaxperf.explain.advice.rewrites import carried, compiled_loops
from jaxperf.explain.advice.source import Module
from jaxperf.probe.account.facts import STAGING, Called, Compilations, Spot
from jaxperf.units import format_value

# The layers of a model are unrolled too, and there are seldom so many.
_LEAST_PASSES = 40
_LEAST_SECONDS = 0.25
# Where compiling takes this long, a loop over layers is worth a word too.
_SECONDS_OF_A_LONG_COMPILATION, _LEAST_PASSES_OF_A_LONG_COMPILATION = 1.5, 10


def _as_an_argument(module: Module, function_name: str, captured: str) -> Iterator[Edit]:
    """Add a parameter to the function, and pass the array wherever the file calls it or a jit of it."""
    functions = [node for node in module.nodes(ast.FunctionDef) if node.name == function_name]
    if len(functions) != 1 or (given := functions[0].args).vararg or given.defaults or not given.args:
        return
    jits = [
        call
        for call in module.calls_of("jax.jit")
        if list(map(ast.unparse, call.args[:1])) == [function_name]
    ]
    names = {function_name} | {
        ast.unparse(node.targets[0]) for node in module.nodes(ast.Assign) if node.value in jits
    }
    calls = (node for node in module.nodes(ast.Call) if ast.unparse(node.func) in names)
    lasts = [(one, f"{captured}={captured}") for call in calls for one in [*call.args, *call.keywords][-1:]]
    lasts.append((given.args[-1], captured))
    yield Edit(
        [module.replacing(last, f"{module.text(last)}, {added}") for last, added in lasts], is_a_guess=True
    )


def _unrolling(run: Run, spot: Spot, compiled: Compilations, seen: str) -> Advice | None:
    if not (unrolled := compiled["unrolled"]):
        return None
    path, copies, seconds = unrolled["path"], unrolled["copies"], seconds_in([spot], STAGING)
    inside = path[len(spot["path"]) :] if path[: len(spot["path"])] == spot["path"] else path
    is_long = seconds >= _SECONDS_OF_A_LONG_COMPILATION
    if not (loop := run.loop_around(inside)):
        if not inside or copies < _LEAST_PASSES or not is_long:
            return None
        text = (
            f"{seen}, as its program holds {copies:,} copies of an operation from this line. Stack the arrays that "
            "get the same treatment and use vmap or lax.scan, so that the operation is compiled once."
        )
        return Advice("compilation", (inside[-1][0], inside[-1][1]), seconds, text, spots=[spot])
    if copies < (_LEAST_PASSES_OF_A_LONG_COMPILATION if is_long else _LEAST_PASSES):
        return None
    cure = "lax.scan" if carried(loop.node) else "vmap"
    text = f"{seen}, as jit unrolls this loop into {copies:,} copies. {cure} compiles its body once."
    edits = list(compiled_loops(run, loop))
    return Advice("compilation", loop.place, seconds, text, "Updates", edits, [spot], is_a_start=True)


def _capturing(run: Run, spot: Spot, called: Called, seen: str) -> Advice | None:
    if not called["constants"] or not (made_at := called["made_at"] or (spot["path"] and place_of(spot))):
        return None
    largest = max(called["constants"], key=lambda one: one["size"])
    text = (
        f"{seen}, as it captures `{largest['name']}`, of {format_value(largest['size'], 'bytes')}, "
        "as a constant. Pass it as an argument."
    )
    edits = list(_as_an_argument(run.module(made_at[0]), called["name"], largest["name"]))
    place = made_at[0], made_at[1]
    return Advice("compilation", place, seconds_in([spot], STAGING), text, edits=edits, spots=[spot])


def find(run: Run) -> Iterator[Advice]:
    for spot in run.account["spots"]:
        compiled = max(spot["compiled"], key=lambda one: one["seconds"], default=None)
        seconds = seconds_in([spot], STAGING)
        if (
            not compiled
            or compiled["count"] > 2
            or seconds < _LEAST_SECONDS
            or any(one["lists"] for one in spot["called"])
        ):
            continue
        seen = f"{compiled['name']} takes {format_value(seconds, 'seconds')} to compile"
        captures = (
            _capturing(run, spot, called, seen) for called in spot["called"] if called["compilations"]
        )
        if advice := _unrolling(run, spot, compiled, seen) or next(filter(None, captures), None):
            yield advice
