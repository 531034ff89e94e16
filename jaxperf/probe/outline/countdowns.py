"""Finds how often a test comes true whose own block sets it back, as in `if step >= next_save: next_save += 500`.

The first passes show how far apart its two sides are, and how fast they near each other.
"""

import ast
import math
from collections.abc import Iterator
from typing import Any

from jaxperf.probe.outline.names import name_of, names_in

_COMPARISONS = {ast.Eq: "eq", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
# A gap is taken for a time if it closes by one unit in each second, give or take this share.
_ERROR_OF_A_CLOCK = 0.25


def _names_set_back(statement: ast.stmt) -> set[str]:
    """A name that is multiplied, as in `next_save *= 2`, makes its test true ever more rarely, and has no period."""
    match statement:
        case ast.AugAssign(target, ast.Add() | ast.Sub()):
            return {name_of(target)}
        case ast.Assign([target], value):
            is_scaled = any(isinstance(node, ast.Mult | ast.Pow) for node in ast.walk(value))
            return set() if is_scaled else names_in(target)
    return set()


def countdown_tests(body: list[ast.stmt]) -> Iterator[ast.Compare]:
    for branch in (statement for statement in body if isinstance(statement, ast.If)):
        set_back = {name for statement in branch.body for name in _names_set_back(statement)}
        for test in branch.test.values if isinstance(branch.test, ast.BoolOp) else [branch.test]:
            match test:
                case ast.Compare(ops=[order]) if type(order) in _COMPARISONS and names_in(test) & set_back:
                    yield test


class Countdown:
    def __init__(self, test: ast.Compare) -> None:
        self.test = test
        self.comparison = _COMPARISONS[type(test.ops[0])]
        """Its name in the module `operator`."""
        self.passes = 0
        """How often the test has been made."""
        self.period: int | None = None
        """It is true once in so many passes."""
        self._gaps: list[tuple[float, float]] = []
        """The difference of its sides in the first two passes in which it was false, each with the loop's age."""

    def note(self, left: Any, right: Any, is_due: bool, age: float) -> None:
        self.passes += 1
        if len(self._gaps) < 2 and not is_due and {type(left), type(right)} <= {int, float}:
            self._gaps.append((abs(left - right), age))

    def find_period(self, seconds_of_a_pass: float) -> int | None:
        """The gap must be a whole number or a time. Others, such as a gap in the loss, do not close steadily."""
        if len(self._gaps) == 2 and self._gaps[1][0] < self._gaps[0][0]:
            (gap, began), (later_gap, ended) = self._gaps
            closed = gap - later_gap
            if type(closed) is int:
                self.period = math.ceil(gap / closed) + 1
            elif seconds_of_a_pass and math.isclose(closed, ended - began, rel_tol=_ERROR_OF_A_CLOCK):
                # The first pass has used up some of the time, and may have compiled for longer on one side.
                self.period = math.ceil((gap + began) / seconds_of_a_pass)
        return self.period
