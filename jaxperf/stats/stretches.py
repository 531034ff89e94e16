"""The fit of a long curve. One fit costs the cube of its points, so stretches are fitted alone and then joined."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from jaxperf.stats.levels import Levels, Round, fit_levels
from jaxperf.stats.pooling import pooled

# It holds all of JAX's releases. A point that was measured beside more others than this is a reference.
_LONGEST = 80


class _Placed(NamedTuple):
    fit: Levels
    root: str
    """The first point of those that a chain of rounds joins it to."""
    level: float
    unpooled: float
    reach: float
    """Against its root."""


def _by_stretch(rounds: Sequence[Round], stretch_of: dict[str, int]) -> dict[int, list[Round]]:
    """A reference runs beside every stretch, so its rounds go to those of the other points."""
    partners = Counter[str]()
    for together in {tuple(one.logs) for one in rounds}:
        partners.update(dict.fromkeys(together, len(together) - 1))
    found = defaultdict(list)
    for one in rounds:
        points = [name for name in one.logs if partners[name] <= _LONGEST and name in stretch_of] or list(
            one.logs
        )
        for stretch in {stretch_of.get(name, 0) for name in points}:
            found[stretch].append(one)
    return found


class Stretches:
    """The level of every point, as `Levels` has it, and as it was before pooling."""

    def __init__(
        self, rounds: Sequence[Round], order: Sequence[str], changed: Container[tuple[str, str]]
    ) -> None:
        """Neighbours in `order` are pooled, except for those that have `changed`."""
        self._points: dict[str, _Placed] = {}
        self.is_pooled = False
        stretch_of = {name: (len(order) - 1 - index) // _LONGEST for index, name in enumerate(order)}
        waiting = []
        for stretch, own in sorted(_by_stretch(rounds, stretch_of).items()):
            end = len(order) - stretch * _LONGEST
            members = order[max(0, end - _LONGEST) : end]
            neighbours = [pair for pair in pairwise(members) if pair not in changed]
            # Far back, steps have been confirmed and nobody reads a single point.
            fit = pooled(plain := fit_levels(own), neighbours if stretch == 0 else [])
            self.is_pooled |= fit is not plain
            waiting.append((plain, fit, set(members), Counter(name for one in own for name in one.logs)))
        while waiting:
            ready = (index for index, one in enumerate(waiting) if not self._points.keys().isdisjoint(one[3]))
            self._place(*waiting.pop(next(ready, 0)))

    def _place(self, plain: Levels, fit: Levels, members: set[str], rounds: Counter[str]) -> None:
        """Each part of the fit hangs on its best measured point that has a place already."""
        anchors: dict[int, tuple[str, _Placed]] = {}
        for name in sorted(rounds, key=lambda name: (name not in self._points, -rounds[name])):
            own = self._points.get(name) or _Placed(fit, name, 0.0, 0.0, 0.0)
            anchor, at = anchors.setdefault(fit.component.item(fit.place[name]), (name, own))
            if name not in self._points or (name in members and name != anchor):
                self._points[name] = _Placed(
                    fit,
                    at.root,
                    at.level + fit.difference(anchor, name),
                    at.unpooled + plain.difference(anchor, name),
                    math.hypot(at.reach, fit.reach([anchor], [name])),
                )

    def __contains__(self, name: str) -> bool:
        return name in self._points

    def are_joined(self, first: str, second: str) -> bool:
        return first in self and second in self and self._points[first].root == self._points[second].root

    def level(self, name: str) -> float:
        return self._points[name].level

    def unpooled(self, name: str) -> float:
        return self._points[name].unpooled

    def reach(self, first: Sequence[str], second: Sequence[str]) -> float:
        names = (*first, *second)
        for fit in (self._points[second[-1]].fit, self._points[first[0]].fit):
            if all(fit.are_joined(names[0], name) for name in names):
                return fit.reach(first, second)
        return math.hypot(
            *(self._points[name].reach / len(side) for side in (first, second) for name in side)
        )
