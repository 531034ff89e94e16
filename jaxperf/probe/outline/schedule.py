"""Sorts the passes that a loop has yet to make into kinds, by what the tests of its counters will answer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jaxperf.probe.outline.counters import IS_AMONG, MOST_TESTS, Counters, CounterTest

# Beyond so many passes, the kinds are taken to come as often as they do in these.
_MOST_PASSES_SORTED = 2_000_000
# The step's watch stands for a kind of pass if it meets that kind nearly as often as the rest of the loop will.
_LEAST_WEIGHT_IN_A_WATCH = 0.8


class Kind(NamedTuple):
    """Passes that answer every test alike."""

    numbers: Any
    total: float
    """How many there are, with those beyond the sorted passes."""
    weight: float = 0.0
    """Their share of the passes that were timed, over their share of the passes to come."""


def _is_among(numbers: Any, members: Any) -> Any:
    """Only Python's plain collections are read, as reading any other might use it up."""
    import numpy as np

    is_plain = type(members) in (set, frozenset, list, tuple, range, dict, np.ndarray)
    return np.isin(numbers, list(members)) if is_plain else None


@dataclass(frozen=True)
class Schedule:
    """The passes of one run of a loop, numbered from zero."""

    tests: Sequence[CounterTest]
    variables: Mapping[str, Any]
    lines: Mapping[str, tuple[int, int]]
    """Each counter's value in the first pass, and its stride."""
    now: int
    length: int
    earlier: int | None = None
    """For counters that go on from run to run: the passes that the loop made before this run."""

    @classmethod
    def of(cls, counters: Counters, variables: Mapping[str, Any], now: int, length: int) -> "Schedule":
        """`variables` are the program's at the start of pass number `now`."""
        variables, lines = {**variables, IS_AMONG: _is_among}, {}
        for name, code in counters.strides.items():
            with suppress(Exception):
                value, stride = eval(name, variables), eval(code, variables)
                if type(value) is type(stride) is int:
                    lines[name] = value - now * stride, stride
        return cls(counters.tests, variables, lines, now, length)

    def following(self, values: Mapping[str, Mapping[int, int]]) -> "Schedule":
        """Add the numbers that rose from one pass to the next. `values` has each one's value by pass."""
        lines = dict(self.lines)
        for name, seen in values.items():
            if (number := min(seen, default=0)) + 1 in seen and (
                stride := seen[number + 1] - seen[number]
            ) > 0:
                lines[name] = seen[number] - number * stride, stride
        return replace(
            self, lines=lines, tests=[test for test in self.tests if test.followed_as not in lines]
        )

    def counters_in(self, number: Any) -> dict[str, Any]:
        return {name: first + number * stride for name, (first, stride) in self.lines.items()}

    def moves_to(self, number: int) -> dict[str, int]:
        """Return the values that make the next pass one of that kind. A counter that no test reads is left alone."""
        tested = {name for test in self.tests for name in test.counters}
        return {name: value for name, value in self.counters_in(number).items() if name in tested}

    def _numbers_before(self, end: float) -> Any:
        import numpy as np

        return np.arange(self.now, min(end, self.now + _MOST_PASSES_SORTED))

    def _answers(self, tests: Sequence[CounterTest], numbers: Any) -> Iterator[Any]:
        """Yield what each test answers in each of these passes. One that cannot be worked out is never true."""
        import numpy as np

        before, after = self.counters_in(numbers), self.counters_in(numbers + 1)
        for test in tests:
            counters, answers = before | {name: after[name] for name in test.raised & after.keys()}, None
            # The program may guard the test, as in `if every and step % every == 0`.
            with suppress(Exception), np.errstate(all="ignore"):
                answers = eval(test.code, {**self.variables, **counters})
            yield answers != 0 if type(answers) is np.ndarray else np.zeros(len(numbers), bool)

    def passes_before(self, exits: Sequence[CounterTest]) -> int | None:
        """Return how many whole passes the loop makes before one of these tests ends it, if any does."""
        coming = self._answers(exits, self._numbers_before(math.inf))
        return min((self.now + int(one.argmax()) for one in coming if one.any()), default=None)

    def _marks(self, numbers: Any) -> Any:
        """Return a mark for each of these passes, which is the same for passes that answer every test alike."""
        import numpy as np

        marks = np.zeros(len(numbers), np.uint16)
        for bit, answers in enumerate(self._answers(self.tests, numbers)):
            marks |= answers.astype(np.uint16) << np.uint16(bit)
        return marks

    def _shares(self, passes: range) -> Any:
        """Return each mark's share of these passes, which are numbered through all the runs of the loop."""
        import numpy as np

        numbers = np.arange(passes.start, passes.stop)
        numbers = numbers % self.length if self.earlier is None else numbers - self.earlier
        return np.bincount(self._marks(numbers), minlength=1 << MOST_TESTS) / max(1, len(passes))

    def kinds(self, watched: range = range(0), timed: range = range(0)) -> list[Kind]:
        """Return the kinds of the passes to come, except those for which the `watched` passes stand."""
        left = self.length - self.now
        if not self.tests or not self.lines or left <= 0:
            return [] if watched or left <= 0 else [Kind(range(self.now, self.length), left)]
        import numpy as np

        coming = self._marks(self._numbers_before(self.length))
        shares, in_watch, in_turns = np.bincount(coming) / len(coming), *map(self._shares, (watched, timed))
        return [
            Kind(
                np.flatnonzero(coming == mark) + self.now, float(share * left), float(in_turns[mark] / share)
            )
            for mark, share in enumerate(shares)
            if in_watch[mark] < _LEAST_WEIGHT_IN_A_WATCH * share
        ]

    def carried_into(self, later: "Schedule") -> set[str]:
        """Return the counters that a later run of the loop did not start again, such as a step across epochs."""
        first, reached, then = self.counters_in(0), self.counters_in(self.now), later.counters_in(0)
        return {name for name in first.keys() & then.keys() if first[name] < then[name] >= reached[name]}

    def through_later_runs(self, carried: set[str], runs: int, earlier: int) -> "Schedule":
        """Return the passes of so many more runs, as if this one went on, for the tests of the carried counters."""
        tests = [test for test in self.tests if test.counters <= carried]
        return replace(self, tests=tests, now=self.length, length=self.length * (1 + runs), earlier=earlier)

    def without(self, carried: set[str]) -> "Schedule":
        return replace(self, tests=[test for test in self.tests if not test.counters <= carried])
