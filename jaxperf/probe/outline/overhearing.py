"""Finds the periodic tests of a loop's counter that its own code does not show, as in `maybe_evaluate(step)`.

For one pass of the rehearsal, the counter is a number that notes
what is done with it.
"""

from collections.abc import Callable
from typing import Any


def _arithmetic(method: str, template: str) -> Callable[["OverheardNumber", Any], Any]:
    def apply(number: "OverheardNumber", other: Any) -> Any:
        value = getattr(int, method)(number, other)
        if type(other) is not int:
            return value
        return OverheardNumber(value, template.format(number.source, other), number.tests)

    return apply


def _comparison(method: str, sign: str) -> Callable[["OverheardNumber", Any], Any]:
    def apply(number: "OverheardNumber", other: Any) -> Any:
        if type(other) is int:
            number.note(f"{sign} {other}")
        return getattr(int, method)(number, other)

    return apply


class OverheardNumber(int):
    source: str
    """The code that computes it from the counter."""
    tests: set[str]

    def __new__(cls, value: int, source: str, tests: set[str]) -> "OverheardNumber":
        number = super().__new__(cls, value)
        number.source, number.tests = source, tests
        return number

    def note(self, comparison: str) -> None:
        """Only a test of a remainder is noted. Others are often against a bound that moves, such as the last save."""
        if "%" in self.source:
            self.tests.add(f"{self.source} {comparison}")

    def __bool__(self) -> bool:
        self.note("== 0")
        return int(self) != 0

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)

    __hash__ = int.__hash__
    __add__, __radd__ = _arithmetic("__add__", "({} + {})"), _arithmetic("__radd__", "({} + {})")
    __sub__, __mod__ = _arithmetic("__sub__", "({} - {})"), _arithmetic("__mod__", "({} % {})")
    __eq__, __ne__ = _comparison("__eq__", "=="), _comparison("__ne__", "==")
    __lt__, __le__ = _comparison("__lt__", "<"), _comparison("__le__", "<=")
    __gt__, __ge__ = _comparison("__gt__", ">"), _comparison("__ge__", ">=")
