"""Records the calls that one run makes into JAX, as source code over made-up arrays."""

import functools
import importlib
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from jaxperf.probe import jax_internals
from jaxperf.probe.case import Subject
from jaxperf.probe.timing.repeating import seconds_of

_MODULES = {"jnp": "jax.numpy", "lax": "jax.lax", "jax.nn": "jax.nn", "jax.random": "jax.random"}
_MODULES |= {"jnp.linalg": "jax.numpy.linalg", "jnp.fft": "jax.numpy.fft"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS |= {"matmul": "@", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_METHODS = (
    "astype reshape sum mean max min dot transpose squeeze ravel flatten copy item tolist argmax cumsum"
)
_LONGEST_LITERAL = 8


class _Unwritable(Exception):
    pass


class _Recorder:
    def __init__(self) -> None:
        self.calls: Counter[tuple[str, tuple[Any, ...]]] = Counter()
        self._first: dict[Any, str] = {}
        self._depth = 0

    def _source(self, value: Any, arrays: list[Any], numbers: bool) -> str:
        """An array becomes a slot. Without `numbers`, calls that differ only in those come out alike."""
        import jax
        import numpy as np

        def each(values: Any) -> list[str]:
            return [self._source(item, arrays, numbers) for item in values]

        if isinstance(value, jax.Array | np.ndarray):
            dtype = "key" if str(value.dtype).startswith("key") else str(value.dtype)
            arrays.append((dtype, tuple(value.shape), isinstance(value, np.ndarray)))
            return f"{{{len(arrays) - 1}}}"
        if isinstance(value, float | complex | np.inexact):
            return "0.5"  # It may be the user's data.
        if (
            isinstance(value, bool | None)
            or value is Ellipsis
            or (isinstance(value, str) and value.isalnum())
        ):
            return "..." if value is Ellipsis else repr(value)
        if isinstance(value, int | np.integer):
            return str(int(value)) if numbers else "n"
        if isinstance(value, slice):
            return f"slice({', '.join(each((value.start, value.stop, value.step)))})"
        if isinstance(value, list | tuple) and len(value) <= _LONGEST_LITERAL:
            items = ", ".join(each(value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, np.dtype) or (
            isinstance(value, type) and (hasattr(value, "dtype") or value in (int, float, bool))
        ):
            return f"jnp.{np.dtype(value).name}".replace("jnp.bool", "bool")
        raise _Unwritable

    def _note(self, write: Callable[..., str], args: tuple[Any, ...], options: dict[str, Any]) -> None:
        texts = []
        for numbers in (False, True):
            arrays: list[Any] = []
            words = [self._source(value, arrays, numbers) for value in args]
            words += [f"{name}={self._source(value, arrays, numbers)}" for name, value in options.items()]
            texts.append(write(*words))
        self.calls[self._first.setdefault((texts[0], *arrays), texts[1]), tuple(arrays)] += 1

    def wrapped(
        self, function: Any, write: Callable[..., str], spread: Callable[..., Any] | None = None
    ) -> Any:
        """Only the outermost call counts. One that takes a function is left open, for that function's calls."""

        @functools.wraps(function)
        def recording(*args: Any, **options: Any) -> Any:
            is_outermost = not self._depth
            try:
                if is_outermost:
                    self._note(write, spread(*args) if spread else args, options)
            except _Unwritable:
                if any(inspect.isfunction(arg) for arg in args):
                    return function(*args, **options)
            self._depth += 1
            try:
                return function(*args, **options)
            finally:
                self._depth -= 1

        return recording


def _call_of(name: str) -> Callable[..., str]:
    return lambda *words: f"{name}({', '.join(words)})"


def _array_writers() -> Iterator[tuple[str, Callable[..., str]]]:
    def infix(sign: str, is_reflected: bool) -> Callable[..., str]:
        return lambda *words: f" {sign} ".join(words[::-1] if is_reflected else words)

    def method(name: str) -> Callable[..., str]:
        return lambda array, *words: _call_of(f"{array}.{name}")(*words)

    yield from ((f"__{name}__", infix(sign, False)) for name, sign in (_OPERATORS | _COMPARISONS).items())
    yield from ((f"__r{name}__", infix(sign, True)) for name, sign in _OPERATORS.items())
    yield from ((name, method(name)) for name in _METHODS.split())
    yield "__getitem__", "{}[{}]".format
    yield "__neg__", "-{}".format
    yield "__float__", _call_of("float")


def _record_into(recorder: _Recorder) -> None:
    """This process ends after the capture, so nothing is put back."""
    import jax

    for prefix, module in ((prefix, importlib.import_module(name)) for prefix, name in _MODULES.items()):
        for name, function in list(vars(module).items()):
            if name[0] != "_" and (
                inspect.isfunction(function)
                or jax_internals.is_jitted(function)
                or type(function).__name__ == "ufunc"
            ):
                setattr(module, name, recorder.wrapped(function, _call_of(f"{prefix}.{name}")))
    jax.device_put = recorder.wrapped(jax.device_put, _call_of("jax.device_put"))
    array = jax.numpy.zeros(1)
    for owner in (type(array), jax.core.Tracer):
        for name, write in _array_writers():
            if inspect.isfunction(function := inspect.getattr_static(owner, name, None)):
                setattr(owner, name, recorder.wrapped(function, write))
    updater = type(array.at[0])
    for name in ("get", "set", "add", "multiply", "min", "max"):

        def update(array: str, index: str, *words: str, name: str = name) -> str:
            return _call_of(f"{array}.at[{index}].{name}")(*words)

        setattr(
            updater,
            name,
            recorder.wrapped(getattr(updater, name), update, lambda at, *rest: (at.array, at.index, *rest)),
        )


def capture(subject: Subject, tracing: bool) -> list[dict[str, Any]]:
    """Each distinct call, with how often it is made."""
    seconds_of(subject.run, *subject.arguments())
    arguments, recorder = subject.arguments(), _Recorder()
    _record_into(recorder)
    if tracing:
        jax_internals.clear_caches()
    recorder.calls.clear()
    subject.run(*arguments)
    return [
        {"source": text, "arrays": arrays, "count": count} for (text, arrays), count in recorder.calls.items()
    ]
