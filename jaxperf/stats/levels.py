"""One fit for a curve: the log level of every point, from all the rounds in which any two were measured together.

A round has an offset of its own, which takes up the machine's speed at the time. So only differences count.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxperf.stats.intervals import LONE_PAIR_SPREAD

# Two rounds can agree by luck, so their variance is pooled with that of so many imaginary ones.
_PRIOR_ROUNDS = 2
_HUBER = 1.345
_REFITS = 8
# Pages show three digits, so a refit that moves no level by this much is the last.
_SETTLED = 1e-3
_Z_90 = 1.645


@dataclass(frozen=True, slots=True)
class Round:
    logs: Mapping[str, float]
    """The log of each point's value, from one process each."""
    kind: str = ""
    """Rounds of one kind are equally noisy."""


@dataclass(frozen=True)
class Levels:
    place: Mapping[str, int]
    logs: Any
    covariance: Any
    component: Any
    is_noisy: bool = True
    """False where no two rounds disagree, so that there is no measure of the noise."""

    def are_joined(self, first: str, second: str) -> bool:
        """Whether a chain of rounds leads from one to the other."""
        known = first in self.place and second in self.place
        return known and bool(
            self.component.item(self.place[first]) == self.component.item(self.place[second])
        )

    def level(self, name: str) -> float:
        """Known only up to a constant, which joined points share."""
        return float(self.logs.item(self.place[name]))

    def difference(self, first: str, second: str) -> float:
        return self.level(second) - self.level(first)

    def reach(self, first: Sequence[str], second: Sequence[str]) -> float:
        """Half the width of the 90% interval for the difference between the means of two sets of points."""
        terms = [
            (self.place[n], sign / len(names)) for sign, names in ((-1, first), (1, second)) for n in names
        ]
        variance = sum(a * b * self.covariance.item(i, j) for i, a in terms for j, b in terms)
        return _Z_90 * math.sqrt(max(0.0, variance))


def error_of_a_level(rounds: Sequence[Sequence[Sequence[float]]]) -> float:
    """Return the standard error of a point's log level, from each round's samples of the same points."""
    if len(rounds) < 2 or len(rounds[0]) < 2:
        return 0.0
    turns = [np.log([samples[: min(map(len, row))] for samples in row]) for row in rounds]
    centred = np.array([np.median(logs - logs.mean(0), 1) for logs in turns])
    return math.sqrt(centred.var(0, ddof=1).sum() / (len(rounds[0]) - 1) / len(rounds))


def fit_levels(rounds: Sequence[Round]) -> Levels:
    """Weighted least squares, refitted with Huber's weights so that one odd process cannot pull a point far."""
    place = {name: index for index, name in enumerate(dict.fromkeys(n for r in rounds for n in r.logs))}
    values = np.zeros((len(rounds), len(place)))
    present = np.zeros(values.shape, bool)
    cells = [row * len(place) + place[name] for row, one in enumerate(rounds) for name in one.logs]
    values.flat[cells], present.flat[cells] = [value for one in rounds for value in one.logs.values()], True
    from scipy.sparse.csgraph import connected_components  # Its import would delay every command.

    _, component = connected_components(present.T.astype(float) @ present, directed=False)
    # The levels of a component are known only up to a constant, which this term settles.
    gauge = component[:, None] == component
    kinds = np.array([one.kind for one in rounds])
    prior = LONE_PAIR_SPREAD / math.sqrt(2)
    weights = present / prior**2
    logs = np.zeros(len(place))
    for refit in range(_REFITS):
        former = logs
        shares = weights / weights.sum(1, keepdims=True)
        covariance = np.linalg.inv(np.diag(weights.sum(0)) - weights.T @ shares + gauge / prior**2)
        logs = covariance @ (weights * (values - (shares * values).sum(1, keepdims=True))).sum(0)
        residuals = (values - logs - (shares * (values - logs)).sum(1, keepdims=True)) * present
        if np.abs(residuals).max() < 1e-9:
            return Levels(place, logs, covariance, component, is_noisy=False)
        if refit > 1 and np.abs(logs - former).max() < _SETTLED:
            break
        projected = shares @ covariance
        own = np.diag(covariance) - 2 * projected + (projected * shares).sum(1, keepdims=True)
        freedom = np.clip(1 - shares - weights * own, 0, 1) * present
        standardised = np.abs(residuals) / np.sqrt(np.maximum(freedom, 0.05))
        for kind in set(kinds):
            rows = kinds == kind
            squares = (residuals[rows] ** 2).sum() + _PRIOR_ROUNDS * prior**2
            spread = math.sqrt(squares / (freedom[rows].sum() + _PRIOR_ROUNDS))
            weights[rows] = present[rows] / spread**2 / np.maximum(1, standardised[rows] / (_HUBER * spread))
    return Levels(place, logs, covariance, component)
