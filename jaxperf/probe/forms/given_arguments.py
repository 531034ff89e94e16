"""Finds the arguments that a file gives one of its own functions, where it has no `setup` to make them."""

import ast
import functools
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

from jaxperf.probe import jax_internals, programs
from jaxperf.probe.case import Failed
from jaxperf.probe.forms import syntax
from jaxperf.probe.protocol import Address

OnCall = Callable[[Any, tuple[Any, ...], dict[str, Any]], None]
"""Gets the function, its arguments and its options."""
_on_call: list[OnCall] = []


class _Finished(BaseException):
    """The rest of the file is not needed."""


def are_needed(tree: ast.Module, function: str) -> bool:
    """Whether the function cannot be called as a plain `run` is."""
    if "setup" in syntax.bound_names(tree):
        return False
    for node in syntax.on_import(tree.body):
        if isinstance(node, syntax.FUNCTIONS) and node.name == function:
            return syntax.required_arguments(node) > 0
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and (node.args or node.keywords))
    return any(ast.unparse(call.func) == function for call in calls)


def heard(function: Any) -> Any:
    """The file's own code calls this, just after it has made the function."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if not _on_call or jax_internals.is_tracing():
            return function(*args, **options)
        _on_call.pop()(function, args, options)
        raise _Finished

    vars(call).update(
        {name: getattr(function, name) for name in jax_internals.JITTED_METHODS if hasattr(function, name)}
    )
    return call


def _compiled(function: str, source: bytes, file: str) -> CodeType:
    tree = ast.parse(source, file)
    binders = (
        index
        for index, node in enumerate(tree.body)
        if function in syntax.bound_names(ast.Module([node], []))
    )
    last = max(binders)
    wrapping = ast.parse(f"{function} = __import__({__name__!r}, None, None, ('heard',)).heard({function})")
    tree.body[last + 1 : last + 1] = ast.increment_lineno(wrapping, tree.body[last].lineno - 1).body
    return compile(tree, file, "exec", dont_inherit=True)


def _by_name(function: Any, variables: dict[str, Any], name: str) -> tuple[Any, ...]:
    import inspect

    parameters = inspect.signature(function).parameters.values()
    needed = [
        one.name for one in parameters if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD
    ]
    if missing := [one for one in needed if one not in variables]:
        raise Failed(
            f"the file never calls {name}, and has no variable {missing[0]} for its argument of that name. "
            f"Call {name} once in the file, or add a function setup() that returns its arguments"
        )
    return tuple(variables[one] for one in needed)


def at_its_first_call(address: Address, name: str, on_call: OnCall) -> None:
    """Run the file as far as its first call of the function, so that `on_call` runs within that call's contexts.

    If the file never calls it, its arguments are the file's variables of the same names.
    """
    jax_internals.require("tracing")
    _on_call[:], variables = [on_call], dict[str, Any]()
    with suppress(_Finished):
        try:
            programs.execute(address, "__main__", variables, functools.partial(_compiled, name))
        except SystemExit as stop:
            if stop.code:
                raise
    if _on_call:
        function = variables[name].__wrapped__
        _on_call.pop()(function, _by_name(function, variables, name), {})
