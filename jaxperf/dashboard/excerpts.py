"""Chooses the points that a page draws. A history may have thousands, and the downloads have them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from jaxperf.dashboard import chart
from jaxperf.history.curve import Curve
from jaxperf.history.series import Series

# A column is then 6 px wide on a laptop.
MOST_COLUMNS = 160
_LATEST, _SPREAD = 50, 30


def thinned(names: Sequence[str], wanted: Iterable[str] = ()) -> list[str]:
    """Return the latest names, an even spread of the others, and as many of those that are wanted as fit."""
    if len(names) <= MOST_COLUMNS:
        return list(names)
    kept = {*names[-_LATEST:], *names[:: len(names) // _SPREAD + 1]}
    kept.update(islice(dict.fromkeys(wanted), MOST_COLUMNS - len(kept)))
    return list(filter(kept.__contains__, names))


def _ends(curves: Iterable[Curve]) -> list[str]:
    """Return the two points of every step, of the largest first."""
    sized = [(abs(curve.worsening(s.before, s.after)), s) for curve in curves for s in curve.steps]
    return [name for _, step in sorted(sized, key=lambda one: -one[0]) for name in (step.before, step.after)]


def at(curve: Curve, names: Iterable[str]) -> Curve:
    """Return the curve with only these points, and the steps between them."""
    points = {name: curve.points[name] for name in names if name in curve.points}
    return replace(
        curve, points=points, steps=[s for s in curve.steps if {s.before, s.after} <= points.keys()]
    )


def of_series(series: Series) -> Series:
    """Return what the heat map, the studies and the upgrade view draw."""
    if len(names := thinned(list(series.releases), _ends(series.curves.values()))) == len(series.releases):
        return series
    curves = {name: at(curve, names) for name, curve in series.curves.items()}
    return replace(series, releases={name: series.releases[name] for name in names}, curves=curves)


@dataclass(frozen=True)
class Drawing:
    """A curve as its own chart has it."""

    curve: Curve
    x: dict[str, float]
    is_thinned: bool


def of_curve(series: Series, curve: Curve) -> Drawing:
    """Along commits each benchmark has points of its own, as only its own steps are looked into."""
    names = list(curve.points if series.commits or len(series.releases) > MOST_COLUMNS else series.releases)
    drawn = thinned(names, _ends([curve]))
    return Drawing(at(curve, drawn), chart.columns(drawn), len(drawn) < len(names))


class Sparklines:
    """Draws a whole curve small, with one of its steps."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self._drawn: dict[int, tuple[Drawing, chart.Scale, str]] = {}

    def __call__(self, curve: Curve, before: str, after: str) -> tuple[str, str]:
        if id(curve) not in self._drawn:
            drawing = of_curve(self._series, curve)
            heights = list(drawing.curve.values.values())
            scale = chart.log_scale(heights) if min(heights, default=0) > 0 else chart.linear_scale(heights)
            self._drawn[id(curve)] = drawing, scale, chart.line(drawing.curve.values, drawing.x, scale)
        drawing, scale, whole = self._drawn[id(curve)]
        ends = {name: drawing.x[name] for name in (before, after) if name in drawing.x}
        return whole, chart.line(curve.values, ends, scale)
