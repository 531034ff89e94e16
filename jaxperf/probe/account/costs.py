"""What a call would cost if it were otherwise. These run once the program has been watched."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import FunctionType
from typing import Any

from jaxperf.probe.account.facts import Argument
from jaxperf.probe.alarm import alarm
from jaxperf.probe.inspection.variables import read_by
from jaxperf.probe.timing.repeating import warm_seconds

_LARGE_CONSTANT_BYTES = 4_000_000
_MOST_SECONDS_WITHOUT_JIT = 3.0


@cache
def of_a_dispatch() -> float:
    """Return the time of an operation that computes next to nothing."""
    import jax

    operation, operand = jax.jit(lambda x: x + 1), jax.device_put(0.0)

    def fifty() -> Any:
        for _ in range(50):
            operation(operand)
        return operand  # With no result, every live array would be waited for.

    return warm_seconds(fifty) / 50


def of_sending(array: Any) -> float:
    """Return what a call costs more with this NumPy array than with its copy on the device."""
    import jax

    first = jax.jit(lambda x: x.ravel()[0])
    return max(0.0, warm_seconds(first, array) - warm_seconds(first, jax.device_put(array)))


@cache
def of_a_listed_number() -> float:
    """Return what each Python number among its arguments adds to a call."""
    import jax

    return warm_seconds(jax.jit(lambda numbers: numbers[0], keep_unused=True), [0.5] * 100) / 100


def of_copying(tree: Any) -> float:
    import jax

    return warm_seconds(jax.jit(partial(jax.tree_util.tree_map, jax.numpy.copy)), tree)


class _TooLong(BaseException):
    pass


def without_jit(call: Callable[[], Any], jitted_seconds: float) -> float | None:
    """Return the time of the plain function, unless it fails or is plainly no faster."""
    import jax

    def give_up(*_: object) -> None:
        raise _TooLong

    with suppress(Exception, _TooLong), alarm(give_up) as start:
        start(max(_MOST_SECONDS_WITHOUT_JIT, jitted_seconds), 0)
        jax.block_until_ready(call())
        start(2 * jitted_seconds + 0.05, 0)
        return warm_seconds(call)
    return None


def captured(function: Any) -> dict[str, Any]:
    """Return the variables that a function reads from around it."""
    while isinstance(function, partial):
        function = function.func
    function = getattr(function, "__func__", function)
    return read_by(function) if isinstance(function, FunctionType) else {}


def large_constants(function: Any) -> list[Argument]:
    import jax

    found = []
    for name, value in captured(function).items():
        with suppress(TypeError, ValueError):
            size = sum(
                n
                for leaf in jax.tree_util.tree_leaves(value)
                if isinstance(n := getattr(leaf, "nbytes", 0), int)
            )
            if size >= _LARGE_CONSTANT_BYTES:
                found.append(Argument(name=name, position=None, size=size, seconds=0.0))
    return found
