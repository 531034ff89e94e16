"""Lets the points of a curve correct each other, as most releases leave most benchmarks as they were.

The change between two neighbours is drawn from a mixture: nearly always tiny, sometimes large. A jump that noise
can explain shrinks, and one that many rounds or a lasting shift support stays.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxperf.stats.levels import Levels

# Rounded from a fit to the changes in `docs/history` that are no confirmed step.
_SPREADS = np.array([0.01, 0.05, 0.15, 0.45, 2.0])
_USUAL_SHARES = np.array([0.64, 0.23, 0.11, 0.018, 0.002])
# Each curve learns its own shares. The usual ones count as this many changes.
_WEIGHT_OF_USUAL = 4
_LEAST_CHANGES = 8
_REFITS = 12


def pooled(levels: Levels, neighbours: Sequence[tuple[str, str]]) -> Levels:
    """The levels once these neighbours are likely to be alike. A few say too little about how a curve changes."""
    ends = [[levels.place[name] for name in pair] for pair in neighbours if levels.are_joined(*pair)]
    if len(ends) < _LEAST_CHANGES or not levels.is_noisy:
        return levels
    before, after = np.array(ends).T
    changes = levels.logs[after] - levels.logs[before]
    with_levels = levels.covariance[:, after] - levels.covariance[:, before]
    noise = with_levels[after] - with_levels[before]
    # Expectation propagation: one normal prior for each change stands in for the mixture, and shrinks it as far.
    stand_in, shares = np.full(len(ends), 0.1**2), _USUAL_SHARES
    for _ in range(_REFITS):
        inverse = np.linalg.inv(noise + np.diag(stand_in))
        # Each change and its variance, as all else but its own prior has it.
        seen = inverse @ changes / np.diag(inverse)
        variance = np.maximum(1 / np.diag(inverse) - stand_in, 1e-12)
        totals = variance[:, None] + _SPREADS**2
        scores = np.log(shares) - (np.log(totals) + seen[:, None] ** 2 / totals) / 2
        chances = np.exp(scores - scores.max(1, keepdims=True))
        chances /= chances.sum(1, keepdims=True)
        kept = _SPREADS**2 / totals
        mean_kept = (chances * kept).sum(1)
        stand_in = np.sqrt(stand_in * variance * mean_kept / (1 - mean_kept))
        shares = (chances.sum(0) + _WEIGHT_OF_USUAL * _USUAL_SHARES) / (len(ends) + _WEIGHT_OF_USUAL)
    gain = with_levels @ np.linalg.inv(noise + np.diag(stand_in))
    # A jump that may as well be noise as real widens the intervals across it.
    doubt = seen**2 * (chances * (kept - mean_kept[:, None]) ** 2).sum(1) * (1 + stand_in / variance) ** 2
    covariance = levels.covariance - gain @ with_levels.T + (gain * doubt) @ gain.T
    return replace(levels, logs=levels.logs - gain @ changes, covariance=covariance)
