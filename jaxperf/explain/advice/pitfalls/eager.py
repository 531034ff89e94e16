"""Operations run one by one, outside jit. Small ones each pay for a dispatch, and large ones for a new array."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from jaxperf.explain.advice.pitfalls import rows
from jaxperf.explain.advice.purity import parameters
from jaxperf.explain.advice.reading import (
    Advice,
    Edit,
    Run,
    calls_in,
    frozen_at,
    overhead,
    place_of,
    seconds_in,
)
from jaxperf.explain.advice.rewrites import compiled_loops, decorated_with_jit, jit_round_the_call
from jaxperf.explain.advice.source import Module, names_in, span
from jaxperf.probe.account.facts import Entered, Spot

# Of a later call, and of a whole program.
_MANY_IN_A_CALL, _MANY_IN_ALL = 15, 200
# jit unrolls a function's loops, and more operations than this would take long to compile.
_MOST_UNROLLED = 1500
_TRANSFORMS = {
    f"jax.{name}" for name in ("grad", "value_and_grad", "vmap", "jacfwd", "jacrev", "jacobian", "hessian")
}
_STUDIES = "SumOfSquares|SplitThenNormal|Epoch"


def _operations(spots: list[Spot]) -> int:
    return sum(spot["operations"] for spot in spots)


def _under(module: Module, function: ast.FunctionDef, spots: list[Spot]) -> list[Spot]:
    lines = range(function.body[0].lineno, span(function).stop)
    return [
        spot for spot in spots if any(file == module.file and line in lines for file, line in spot["path"])
    ]


def _function_to_jit(run: Run, spot: Spot) -> tuple[Module, ast.FunctionDef, Entered] | None:
    """Return the outermost function on the way to the spot that is called again and again, and that jit can take."""
    entered = {tuple(one["at"]): one for one in run.account["functions"]}
    for file, line in spot["path"]:
        module = run.module(file)
        if (function := module.function_at(line)) and (entry := entered.get((file, span(function).start))):
            spots = _under(module, function, run.spots)
            is_short = (
                _operations(spots) + sum(one["calls"] for one in calls_in(spots))
                <= _MOST_UNROLLED * entry["calls"]
            )
            can_be_traced = is_short and not any(one["fetches"] for one in spots)
            if entry["calls"] > 2 and can_be_traced and run.purity.holds(module, function, is_kept=True):
                return module, function, entry
    return None


def _assigned(module: Module) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in module.tree.body:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                yield from zip(targets, values, strict=True)
            case ast.Assign([target], value):
                yield target, value


def _jitted_transform(run: Run, spot: Spot) -> Edit | None:
    """Return the rewrite for a call of grad or vmap, whether it is made on this line or was given a name."""
    file, line = place_of(spot)
    module = run.module(file)
    for call in run.calls_at((file, line)):
        named = [
            value for target, value in _assigned(module) if ast.unparse(target) == ast.unparse(call.func)
        ]
        made = named[0] if len(named) == 1 else call.func
        if isinstance(made, ast.Call) and module.dotted(made.func) in _TRANSFORMS:
            jax, imports = module.name_for("jax")
            text = f"{jax}.jit({module.text(made)})"
            if not run.purity.holds(module, made, is_kept=True):
                return None
            frozen = [frozen_at(module, call, names_in(made, ast.Load) - parameters(made))]
            if named:
                return Edit([*imports, module.replacing(made, text)], frozen)
            name = module.free_name("jitted_" + ast.unparse(made.func).rpartition(".")[2])
            moved = [
                module.before(module.top_statement(made), f"{name} = {text}"),
                module.replacing(made, name),
            ]
            return Edit([*imports, *moved], frozen)
    return None


def _advice(run: Run, spots: list[Spot], target: object) -> Advice | None:
    heaviest = max(spots, key=lambda spot: overhead([spot]))
    count, seconds = _operations(spots), overhead(spots)
    is_transformed = any(spot["is_transformed"] for spot in spots)
    many: float = _MANY_IN_ALL if run.account["is_cold"] else _MANY_IN_A_CALL * run.account["calls"]
    if is_transformed and not run.account["is_cold"]:
        many /= _MANY_IN_A_CALL
    if count < many and count * run.passes < _MANY_IN_ALL * run.account["calls"]:
        return None
    place = place_of(heaviest)
    seen = f"{run.per_call(count)} small operations run one by one, and each pays JAX's dispatch."
    if isinstance(target, tuple):
        text = f"{seen} jit `{target[1].name}`."
        return Advice("eager", place, seconds, text, _STUDIES, [decorated_with_jit(*target)], spots)
    if heaviest["is_transformed"] and (edit := _jitted_transform(run, heaviest)):
        return Advice(
            "eager", place, seconds, f"{seen} jit the transformed function.", _STUDIES, [edit], spots
        )
    loop = run.loop_around(heaviest["path"])
    # A few operations between the calls of a jitted step, such as a split of the key, are as they should be.
    others = [spot for spot in run.spots if loop and loop.holds(spot) and spot["called"]]
    if seconds < seconds_in(others, ["execute"]) or count < 4 * sum(one["calls"] for one in calls_in(others)):
        return None
    if loop and loop.place[0] == place_of(heaviest)[0] and place_of(heaviest)[1] in span(loop.node):
        body = ast.Module(getattr(loop.node, "body", None) or [ast.Expr(loop.node)], [])
        if run.purity.holds(loop.module, body, is_kept=False):
            advice = rows.advice_on(
                run, loop, spots, seconds, f"In a Python loop, {seen} jit its body, or drop the loop."
            )
            return replace(advice, edits=[*advice.edits, *jit_round_the_call(run, place)])
    text = (
        f"{seen} Move the arithmetic into a function that has no side effects, "
        "and that takes every value which changes as an argument. Then jit that."
    )
    return Advice(
        "eager", place, seconds, text, _STUDIES, list(jit_round_the_call(run, place)), spots, is_a_start=True
    )


def _on_large_arrays(run: Run, spots: list[Spot], target: object) -> Advice | None:
    """Whether jit wins anything here depends on what it can fuse, so only a measurement can tell."""
    heaviest = max(spots, key=lambda spot: spot["seconds"]["execute"])
    seconds = seconds_in(spots, ["execute"])
    if seconds <= overhead(spots) or calls_in(spots) or _operations(spots) < _MANY_IN_A_CALL:
        return None
    place, loop = place_of(heaviest), run.loop_around(heaviest["path"])
    edits = [decorated_with_jit(*target)] if isinstance(target, tuple) else []
    edits += compiled_loops(run, loop) if loop and not edits else ()
    is_update = ".at[" in run.module(place[0]).line(place[1])
    text = (
        "Outside jit, each `.at[]` update copies the whole array. Compiled code updates it in place."
        if is_update
        else "Outside jit, each operation writes a whole new array. jit fuses them, and skips what is not needed."
    )
    guesses = [replace(edit, is_a_guess=True) for edit in edits]
    return Advice(
        "eager", place, seconds, text, None, guesses, spots, needs_proof=not is_update, is_a_start=True
    )


def find(run: Run) -> Iterator[Advice]:
    groups: dict[object, list[Spot]] = defaultdict(list)
    targets: dict[object, object] = {}
    for spot in (spot for spot in run.unexplained() if spot["operations"]):
        target = _function_to_jit(run, spot)
        key = (
            target[1]
            if target
            else run.loop_around(spot["path"]) or tuple(spot["path"][:-1] and place_of(spot, 0))
        )
        groups[key].append(spot)
        targets[key] = target
    for group, spots in groups.items():
        if large := _on_large_arrays(run, spots, targets[group]):
            yield large
        if advice := _advice(run, spots, targets[group]):
            run.explain(spots)
            yield advice
