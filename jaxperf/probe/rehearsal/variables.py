"""Tells the variables that a program asks for from those that it merely copies with all the others."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def named_in(source: str, names: Iterable[str]) -> list[str]:
    """Return the variables that the source seems to name: in full, in lower case, or by a prefix such as "APP_"."""
    words = set(re.findall(r"\w+", source.upper()))
    prefixes = tuple(re.findall(r"""["']([A-Z]\w*_)["']""", source.upper()))
    prefixes += tuple(re.findall(r"""startswith\(\s*["']([A-Z]\w*)["']""", source))
    return [name for name in names if name.upper() in words or name.upper().startswith(prefixes)]


def listen(on_read: Callable[[object, str | None], None], on_copy: Callable[[], None]) -> None:
    """Report each read of `os.environ`. A copy lists the names and then reads each in turn, and is reported once."""
    kind: Any = type(os.environ)
    real_get, real_iter = kind.__getitem__, kind.__iter__
    expected: deque[object] = deque()

    def iterate(variables: Any) -> Iterator[Any]:
        nonlocal expected
        names = list(real_iter(variables))
        expected = deque(names)
        on_copy()
        return iter(names)

    def get(variables: Any, name: Any) -> Any:
        try:
            value = real_get(variables, name)
        except KeyError:
            on_read(name, None)
            raise
        if expected and expected[0] == name:
            expected.popleft()
        else:
            on_read(name, value)
        return value

    kind.__getitem__, kind.__iter__ = get, iterate
