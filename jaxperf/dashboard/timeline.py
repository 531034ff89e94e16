"""Lays a trend out by date."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from jaxperf.dashboard import chart, excerpts
from jaxperf.history.series import Series
from jaxperf.history.trend import Trend

_MOST_TICKS = 4


@dataclass(frozen=True)
class DatedTrend:
    scale: chart.Scale
    x: dict[str, float]
    """The points that are drawn, from left to right."""
    ticks: dict[str, float]

    @property
    def widths(self) -> dict[str, float]:
        """The stretch of the chart that is nearest to each point."""
        edges = [0.0, *((left + right) / 2 for left, right in pairwise(self.x.values())), 100.0]
        return {name: round(b - a, 2) for name, (a, b) in zip(self.x, pairwise(edges), strict=True)}


def _ticks(first: date, last: date) -> dict[str, date]:
    """Return the starts of years, or else of months, or else the two ends."""
    months = [date(year, month, 1) for year in range(first.year, last.year + 1) for month in range(1, 13)]
    months = [day for day in months if first <= day <= last]
    for days, spelling in (([day for day in months if day.month == 1], "%Y"), (months, "%Y-%m")):
        if len(days) > 1:
            return {day.strftime(spelling): day for day in days[:: -(-len(days) // _MOST_TICKS)]}
    return {str(day): day for day in (first, last)}


def _placed(names: Sequence[str], series: Series) -> tuple[dict[str, float], dict[str, float]]:
    days = {name: date.fromisoformat(day[:10]) for name in names if (day := series.releases[name].date)}
    # Commits of a few days would hide each other.
    if len(days) < len(names) or len(set(days.values())) <= max(1, len(names) // 4):
        x = chart.columns(names)
        return x, {name[:10]: x[name] for name in (names[0], names[-1])}
    first, last = min(days.values()), max(days.values())

    def place(day: date) -> float:
        return round(2 + 96 * (day - first) / (last - first), 2)

    x = {name: place(days[name]) for name in sorted(names, key=days.__getitem__)}
    return x, {text: place(day) for text, day in _ticks(first, last).items()}


def timeline(trend: Trend, series: Series) -> DatedTrend:
    names = excerpts.thinned(list(trend.values), [trend.lowest])
    return DatedTrend(chart.log_scale(list(trend.values.values())), *_placed(names, series))
