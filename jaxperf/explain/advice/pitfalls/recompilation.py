"""One line compiles again and again."""

import ast
from collections.abc import Iterator

from jaxperf.explain.advice.purity import parameters
from jaxperf.explain.advice.reading import (
    LEAST_SECONDS_PAID_ONCE,
    LEAST_SHARE,
    Advice,
    Edit,
    Run,
    frozen_at,
    place_of,
    seconds_in,
)
from jaxperf.explain.advice.rewrites import jit_round_the_call
from jaxperf.explain.advice.source import names_in
from jaxperf.probe.account.facts import STAGING, Called, Compilations, Spot

# A program may well compile a function for a few shapes, and an operation for each layer of a model.
_LEAST_OF_A_FUNCTION, _LEAST_OF_AN_OPERATION = 4, 10
_GROW_AN_ARRAY = ("append", "concatenate")
_TAKE_A_FUNCTION = ("scan", "while", "cond", "fori_loop", "map")
_FOR_A_STATIC_ARGUMENT = (
    "Make it an ordinary argument. If it is an object, such as an optimiser, pass only the number that changes, "
    "and make the object from that inside the function."
)


def _keeps_its_types(compiled: Compilations) -> bool:
    return 2 * compiled["repeats"] >= compiled["count"] - 1


def _seconds_of_repeats(compiled: Compilations) -> float:
    return compiled["seconds"] * compiled["repeats"] / compiled["count"]


def _is_the_users(run: Run, spot: Spot, compiled: Compilations) -> bool:
    """Under grad or vmap no call of a jitted function is heard, so only its name shows whose it is."""
    functions = run.module(place_of(spot)[0]).nodes((ast.FunctionDef, ast.Lambda))
    return compiled["name"] in {getattr(function, "name", "<lambda>") for function in functions}


def trigger_of(spot: Spot, compiled: Compilations) -> str:
    """Return in words why it compiles again."""
    called = next((one for one in spot["called"] if one["trigger"] and one["name"] in compiled["name"]), None)
    trigger, changed = (called["trigger"], called["changed"]) if called else ("", "")
    if trigger == "static" and called and called["through"]:
        return f"a Python value among its arguments changes, and {called['through']} treats that as static"
    if trigger == "sharding":
        return f"its argument `{changed}` comes with another sharding"
    if trigger == "type" and changed:
        return f"its argument `{changed}` changes its dtype, or whether it is weakly typed"
    if trigger == "static":
        return f"its static argument `{changed}` has a new value each time"
    if trigger == "closure":
        return "the function is made anew each time" + f", around another `{changed}`" * bool(changed)
    if not trigger and _keeps_its_types(compiled):
        return "the function is made anew each time, or gets another static value"
    which = (
        f"its arguments change shape or type, as `{changed}` does"
        if changed
        else "its arguments change shape or type"
    )
    return f"{which}: {', then '.join(compiled['types'])}"


def _hoisted(run: Run, called: Called) -> Edit:
    """Move a jit out of the loop or the function that makes it, where it needs nothing from there."""
    if not (made_at := called["made_at"]):
        return Edit()
    module = run.module(made_at[0])
    made = next((call for call in run.calls_at(made_at) if module.dotted(call.func) == "jax.jit"), None)
    if not made:
        return Edit()
    outermost = module.top_statement(made)
    inner = names_in(outermost, ast.Store) | {
        node.name for node in ast.walk(outermost) if isinstance(node, ast.FunctionDef)
    }
    inner |= {
        node.arg
        for node in ast.walk(outermost)
        if isinstance(node, ast.arg) and made not in module.around(node)
    }
    read = names_in(made, ast.Load) - parameters(made)
    if read & inner or not run.purity.holds(module, made, is_kept=True):
        return Edit()
    name = module.free_name("jitted" if called["name"] == "<lambda>" else f"jitted_{called['name']}")
    splices = [module.before(outermost, f"{name} = {module.text(made)}"), module.replacing(made, name)]
    return Edit(splices, [frozen_at(module, made, read)])


def _cure(run: Run, spot: Spot, called: Called | None, compiled: Compilations) -> tuple[str, list[Edit]]:
    trigger, around = called["trigger"] if called else "", list(jit_round_the_call(run, place_of(spot)))
    if compiled["within"].startswith("numpyro.") and trigger != "shape":
        return "Keep one MCMC object. With jit_model_args=True, it can take new data of the same shape.", []
    if called and trigger == "closure":
        return "Make the jit once, outside, and pass what changes as an argument.", [
            _hoisted(run, called),
            *around,
        ]
    if trigger == "static" and called and called["through"]:
        return "Pass it as a JAX array.", []
    if trigger == "static":
        return _FOR_A_STATIC_ARGUMENT, []
    if trigger == "sharding":
        return "Put it on the devices with jax.device_put before the first call.", []
    if trigger == "type":
        return "Create it with the dtype that it has after a call.", []
    if not trigger and _keeps_its_types(compiled):
        return "jit the function around it, so that it is traced once.", around
    if compiled["name"].strip("_") in _GROW_AN_ARRAY:
        return "Collect the parts in a list and join them once, or fill an array of the final size.", []
    return "Pad to a few fixed shapes, and mask the rest.", []


def find(run: Run) -> Iterator[Advice]:
    for spot in (spot for spot in run.unexplained() if spot["compiled"]):
        called = max(
            (one for one in spot["called"] if one["trigger"]),
            key=lambda one: one["compilations"],
            default=None,
        )
        own = [
            one
            for one in spot["compiled"]
            if (called and called["name"] in one["name"]) or one["name"] in _TAKE_A_FUNCTION
        ]
        costliest = max(spot["compiled"], key=_seconds_of_repeats)
        is_costly = _seconds_of_repeats(costliest) >= LEAST_SHARE * run.whole
        compiled = costliest if is_costly else max(own or spot["compiled"], key=lambda one: one["count"])
        count, is_cold = compiled["count"], run.account["is_cold"]
        is_in_a_loop = run.loop_around(spot["path"])
        is_frequent = (
            count >= _LEAST_OF_A_FUNCTION if own else count >= _LEAST_OF_AN_OPERATION and is_in_a_loop
        )
        # JAX's own operations are compiled for each shape of their result, which their arguments need not show.
        is_of_a_function = compiled in own or bool(compiled["within"]) or _is_the_users(run, spot, compiled)
        is_long = is_costly and is_of_a_function and _seconds_of_repeats(compiled) >= LEAST_SECONDS_PAID_ONCE
        if is_cold and not (is_frequent or (is_long and is_in_a_loop)):
            continue
        words, edits = _cure(run, spot, called, compiled)
        within = f" within {compiled['within']}" if compiled["within"] else ""
        run.explain([spot])
        yield Advice(
            "recompilation",
            place_of(spot),
            seconds_in([spot], STAGING) * (count - is_cold) / count,
            f"It compiles {compiled['name']}{within} {f'{count} times' if is_cold else 'again and again'}, "
            f"because {trigger_of(spot, compiled)}. {words}",
            "MatrixProduct",
            edits,
            [spot],
        )
