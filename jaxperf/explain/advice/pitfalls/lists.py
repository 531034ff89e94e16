"""A list of numbers is turned into a JAX array, or passed to a jitted function."""

import ast
from collections.abc import Iterator

from jaxperf.explain.advice.reading import Advice, Run, place_of, seconds_in
from jaxperf.explain.advice.source import Module, Splice
from jaxperf.probe.account.facts import STAGING, Spot

_CONVERTERS = ("jax.numpy.array", "jax.numpy.asarray", "jax.device_put")


def _through_numpy(module: Module, values: list[ast.expr]) -> list[Splice]:
    if not values:
        return []
    numpy, imports = module.name_for("numpy")
    return [
        *imports,
        *(module.replacing(value, f"{numpy}.asarray({module.text(value)})") for value in values),
    ]


def _passed(run: Run, spot: Spot) -> Iterator[Advice]:
    for called in (called for called in spot["called"] if called["lists"]):
        call, (first, *_) = run.call_of(spot, called), called["lists"]
        named = {word.arg: word.value for word in call.keywords} if call else {}
        values = [
            named[one["name"]] if one["position"] is None else call.args[one["position"]]
            for one in called["lists"]
            if call and (one["position"] is not None or one["name"] in named)
        ]
        yield Advice(
            "list",
            place_of(spot),
            seconds_in([spot], ["dispatch", *STAGING]),
            f"A list of {first['size']:,} numbers is passed to the jitted {called['name']} as `{first['name']}`, "
            "and JAX takes each number for an argument of its own. Pass a NumPy array.",
            f"{called['name']}(np.asarray({first['name']}))",
            "Conversion",
            _through_numpy(run.module(place_of(spot)[0]), values),
        )


def find(run: Run) -> Iterator[Advice]:
    for spot in run.spots:
        module = run.module(place_of(spot)[0])
        found = list(_passed(run, spot))
        if spot["converting"]:
            calls = [
                call
                for call in run.calls_at(place_of(spot))
                if module.dotted(call.func) in _CONVERTERS and call.args
            ]
            found.append(
                Advice(
                    "list",
                    place_of(spot),
                    spot["converting"],
                    f"A list of {spot['listed']:,} numbers is made into a JAX array, which looks at each number in "
                    "Python. Go through np.asarray.",
                    "jnp.asarray(np.asarray(values))",
                    "Conversion",
                    _through_numpy(module, [calls[-1].args[0]] if calls else []),
                )
            )
        run.explain([spot] * bool(found))
        yield from found
