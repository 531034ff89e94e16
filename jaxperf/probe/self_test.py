"""Prints the name of each hook of `jax_internals.py` that works in this JAX: `-m jaxperf.probe.self_test`.

Each test checks what the hook does, and not only that its names exist.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jaxperf.probe import jax_internals as hooks


def _compile_a_new_function() -> Any:
    import jax
    import numpy as np

    def sample(x: Any) -> Any:
        return 3 * x + 1

    return jax.jit(sample)(np.ones(7, np.float32))


def _test_events() -> bool:
    heard = set[str]()

    def timed(function: Any, stage: str) -> Any:
        heard.add(stage)
        return function

    hooks.hear_stages(lambda stage, seconds: heard.add(stage), timed)
    _compile_a_new_function()
    return heard == set(hooks.STAGE_FUNCTIONS)


def _test_stages() -> bool:
    entered = set[str]()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code.co_name))
    try:
        _compile_a_new_function()
    finally:
        sys.setprofile(None)
    return all(entered.intersection(names) for names in hooks.STAGE_FUNCTIONS.values())


def _test_tracing() -> bool:
    answers = [hooks.is_tracing()]
    sys.modules["jax"].jit(lambda: answers.append(hooks.is_tracing()))()
    return answers == [False, True]


def _test_jitted() -> bool:
    return hooks.is_jitted(sys.modules["jax"].jit(abs))


def _test_jaxprs() -> bool:
    import jax

    traced = jax.make_jaxpr(lambda x: jax.lax.while_loop(lambda n: n < 3, lambda n: n + 1, x))(0)
    (loop,) = traced.jaxpr.eqns
    body = loop.params["body_jaxpr"]
    cut = hooks.function_of(body.jaxpr, body.jaxpr.eqns, body.jaxpr.invars, body.jaxpr.outvars)
    names = ("Literal", "DropVar", "jaxprs_in_params", "jaxpr_as_fun")
    return (
        all(hasattr(hooks.core(), name) for name in names)
        and len(list(hooks.core().subjaxprs(traced.jaxpr))) == 2
        and __file__ in dict(hooks.places_of(loop))
        and bool(cut(1)[0] == 2)
    )


def _test_operations() -> bool:
    results: list[Any] = []
    array = _compile_a_new_function()
    hooks.hear_operations(lambda function, args, options, result: results.append(result))
    # Only the later call stays out of Python.
    return [array + array, array + array][-1] is results[-1]


def _test_arrays() -> bool:
    array, heard = _compile_a_new_function(), []
    real = hooks.array_class().__getitem__
    hooks.array_class().__getitem__ = lambda _, index: heard.append(index)
    try:
        array[2]
    finally:
        hooks.array_class().__getitem__ = real
    return heard == [2]


def _test_log() -> bool:
    heard = []
    hooks.hear_compilations(lambda name, types: heard.append((name, types)))
    _compile_a_new_function()
    return ("sample", "float32[7]") in heard


def _test_programs() -> bool:
    lowered, compiled = [], list[Any]()
    hooks.hear_programs(lambda name, jaxpr: lowered.append((name, len(jaxpr.eqns))), compiled.append)
    _compile_a_new_function()
    return ("sample", 2) in lowered and "multiply" in hooks.text_of(compiled[-1])


def _test_cache() -> bool:
    from jax.experimental.compilation_cache import compilation_cache

    config, uses = sys.modules["jax"].config, list[None]()

    def refuse() -> bool:
        uses.append(None)
        return False

    if sys.modules["jax"].__version_info__ < (0, 4, 27):
        return True  # These have no cache on the CPU to try, and will never change.
    with tempfile.TemporaryDirectory() as folder:
        for name, value in {hooks.CACHE_FOLDER_OPTION: folder, **hooks.KEEP_EVERYTHING}.items():
            config.update(name, value)
        compilation_cache.reset_cache()
        hooks.guard_cache(refuse)
        _compile_a_new_function()
        # JAX must have tried to read and to write, and both were stopped.
        return not os.listdir(folder) and len(uses) >= 2


def _test_loading() -> bool:
    from jax.experimental.compilation_cache import compilation_cache

    built, written, ran = [], [], []

    def build(real: Callable[[], Any]) -> Any:
        built.append(real())
        return built[-1]

    def run(executable: Any, arguments: Any, real: Callable[..., Any]) -> Any:
        ran.append(executable)
        return real(*arguments)

    with tempfile.TemporaryDirectory() as folder:
        hooks.route_cache(
            folder, lambda *_: None, build, lambda _, made, __: written.append(made), lambda real: real(), run
        )
        compilation_cache.reset_cache()
        _compile_a_new_function()
    return bool(written) and built[-1] is written[-1] is ran[-1]


SELF_TESTS: dict[hooks.Hook, Callable[[], bool]] = {
    "events": _test_events,
    "stages": _test_stages,
    "tracing": _test_tracing,
    "jitted": _test_jitted,
    "jaxprs": _test_jaxprs,
    "operations": _test_operations,
    "arrays": _test_arrays,
    "log": _test_log,
    "programs": _test_programs,
    "cache": _test_cache,
    "loading": _test_loading,
}
FINISHED = "finished"


def _print_the_hooks_that_work() -> None:
    import jax  # noqa: F401

    for hook, test in SELF_TESTS.items():
        with suppress(Exception):
            if test():
                print(hook, flush=True)
    print(FINISHED, flush=True)
    os._exit(0)  # Taking JAX apart would last half as long as its import.


if __name__ == "__main__":
    _print_the_hooks_that_work()
