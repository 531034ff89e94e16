"""A large state is copied in every step."""

import ast
from collections.abc import Iterator

from jaxperf.explain.advice.reading import Advice, Edit, Run, place_of, seconds_in
from jaxperf.explain.advice.source import Splice
from jaxperf.probe.account.facts import Called
from jaxperf.units import format_value


def _donating(run: Run, called: Called, option: str) -> list[Splice]:
    if not (made_at := called["made_at"]):
        return []
    module = run.module(made_at[0])
    for node in module.at(made_at[1], (ast.Name, ast.Attribute)):
        if module.dotted(node) != "jax.jit":
            continue
        parent = next(module.around(node))
        if isinstance(parent, ast.Call) and (parent.args or parent.keywords):
            last = [*parent.args, *parent.keywords][-1]
            return [module.replacing(last, f"{module.text(last)}, {option}")]
        functools, imports = module.name_for("functools")
        return [*imports, module.replacing(node, f"{functools}.partial({module.text(node)}, {option})")]
    return []


def find(run: Run) -> Iterator[Advice]:
    for spot in run.spots:
        for called in spot["called"]:
            if not (copied := [one for one in called["copied"] if one["position"] is not None]):
                continue
            positions = tuple(one["position"] for one in copied)
            option = f"donate_argnums={positions if positions[1:] else positions[0]}"
            size = format_value(sum(one["size"] for one in copied), "bytes")
            yield Advice(
                "donation",
                place_of(spot),
                min(sum(one["seconds"] for one in copied), seconds_in([spot], ["execute"])),
                f"Each call of {called['name']} writes a new `{copied[0]['name']}`, of {size}, beside the old one. "
                "Donate it, so that it is updated in place. The old one can then no longer be read.",
                edits=[Edit(_donating(run, called, option))],
                spots=[spot],
                needs_proof=True,
            )
