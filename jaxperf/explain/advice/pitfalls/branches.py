"""Under vmap, a `cond` or a `switch` runs its costly branch for every element."""

import ast
from collections.abc import Iterator
from itertools import compress

from jaxperf.explain.advice.reading import Advice, Edit, Run, work_by_line
from jaxperf.explain.advice.source import Module
from jaxperf.probe.inspection.facts import BOTH_BRANCHES

_LEAST_SHARE_OF_THE_WORK = 0.5


def _mapped_axes(made: ast.Call, count: int) -> list[bool] | None:
    """Return which arguments a vmap maps over, or None unless it maps only over first axes."""
    options = dict(zip(("in_axes", "out_axes"), made.args[1:], strict=False)) | {
        w.arg: w.value for w in made.keywords
    }
    try:
        axes = ast.literal_eval(options.pop("in_axes", "0"))
    except ValueError:
        return None
    axes = list(axes) if isinstance(axes, tuple | list) else [axes] * count
    return (
        None
        if options or len(axes) != count or set(map(str, axes)) - {"0", "None"}
        else [axis == 0 for axis in axes]
    )


def _as_a_map(module: Module, call: ast.Call, made: ast.Call) -> Iterator[Edit]:
    if not (mapped := _mapped_axes(made, len(call.args))):
        return
    jax, imports = module.name_for("jax")
    function, given = module.text(made.args[0]), list(map(module.text, call.args))
    if mapped == [True]:
        text = f"{jax}.lax.map({function}, {given[0]})"
    else:
        item, over = module.free_name("item"), compress(given, mapped)
        parts = (
            f"{item}[{sum(mapped[:place])}]" if mapped[place] else one for place, one in enumerate(given)
        )
        text = f"{jax}.lax.map(lambda {item}: ({function})({', '.join(parts)}), [{', '.join(over)}])"
    yield Edit([*imports, module.replacing(call, text)], is_a_guess=True)


def one_by_one(module: Module) -> Iterator[Edit]:
    """Yield an edit for each call of a vmap in the file, which makes a `lax.map` of it."""
    for call in module.nodes(ast.Call):
        match call:
            case ast.Call(ast.Call(function, [_, *_]) as made, _, []) if (
                module.dotted(function) == "jax.vmap"
            ):
                yield from _as_a_map(module, call, made)


def find(run: Run) -> Iterator[Advice]:
    for spot in run.account["spots"]:
        whole = sum(work_by_line(spot).values())
        for trait in (one for one in spot["traits"] if one["what"] == BOTH_BRANCHES):
            if trait["amount"] >= _LEAST_SHARE_OF_THE_WORK * whole:
                yield Advice(
                    "branches",
                    (trait["file"], trait["line"]),
                    spot["seconds"]["execute"] * trait["amount"] / whole,
                    "Under vmap, this runs every branch for every element, and then picks the results. lax.map goes "
                    "through the elements one by one, so each runs only the branch that it needs.",
                    edits=list(one_by_one(run.module(trait["file"]))),
                    spots=[spot],
                    needs_proof=True,
                )
