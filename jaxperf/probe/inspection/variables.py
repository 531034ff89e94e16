"""Finds the variables that a function reads from around it."""

import dis
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType
from typing import Any


@cache
def names_used(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Return the globals that the code reads, and all the names that it may use as attributes."""
    reads = {one.argval for one in dis.get_instructions(code) if one.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = {*code.co_names, *(one for one in code.co_consts if isinstance(one, str))}
    for inner in (one for one in code.co_consts if isinstance(one, CodeType)):
        reads |= names_used(inner)[0]
        names |= names_used(inner)[1]
    return frozenset(reads), frozenset(names)


def read_by(function: FunctionType) -> dict[str, Any]:
    """Return the globals and the variables of outer functions that it reads, with their values."""
    reads, _ = names_used(function.__code__)
    found = {name: function.__globals__[name] for name in sorted(reads) if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A cell may be empty.
            found[name] = cell.cell_contents
    return found
