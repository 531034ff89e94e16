"""What the watches among a benchmark's pairs show: whether the mean call parts from the typical one, and how."""

import math
from collections.abc import Sequence
from statistics import median

from jaxperf.records.model import Reading
from jaxperf.stats.intervals import log_ratio, turn_log_ratios
from jaxperf.stats.watch import recurs, trend
from jaxperf.units import format_ratio, format_value


class Watches:
    def __init__(self, pairs: Sequence[Sequence[Reading]]) -> None:
        self._watches = [(base.watch, head.watch) for base, head in pairs if base.watch and head.watch]
        self._turns = [turn_log_ratios(base.samples, head.samples) for base, head in pairs if base.watch]
        self.calls = self._watches[0][0].calls if self._watches else 0
        self.means = [(base.mean, head.mean) for base, head in self._watches]
        self.log_ratios = [log_ratio(*means) for means in self.means]

    def hide_a_cost(self, limit: float) -> bool:
        """Whether short turns may miss a change of this log ratio: it is rare, grows, or sets in only later."""
        if not self._watches:
            return False
        stalls = [mean - median(turns) for mean, turns in zip(self.log_ratios, self._turns, strict=True)]
        if recurs(stalls, limit / 2) or recurs(list(map(trend, self._turns)), limit):
            return True
        # A short pair makes only the calls of a watch's first few turns. Those are noisy, so the bar is higher.
        return recurs([median(turns) - median(turns[:5]) for turns in self._turns], 2 * limit)

    def stall_words(self, side: int) -> str:
        """Return what most of a side's watches agree on, if it matters."""
        watches = sorted(
            (pair[side] for pair in self._watches), key=lambda one: one.stalls * one.stall / one.calls
        )
        watch = watches[(len(watches) - 1) // 2]
        if not watch.stalls_matter:
            return ""
        return f"one call in {watch.period:,.0f} takes {format_value(watch.stall, 'seconds')} more"

    def growth_words(self, side: int, limit: float) -> str:
        """Only if every watch saw this side's calls slow down against the other's."""
        trends = [trend(turns) * (1 if side else -1) for turns in self._turns]
        if len(trends) < 2 or min(trends) <= limit:
            return ""
        factor = format_ratio(math.exp(median(trends)))
        return f"calls get slower as they go on, by {factor} within {self.calls:,} calls"
