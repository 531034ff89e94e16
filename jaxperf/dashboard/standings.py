"""How the variants of a study stand against each other, now and over releases."""

import re
from collections import defaultdict
from dataclasses import dataclass

from jaxperf.dashboard.chart import Scale, log_scale
from jaxperf.dashboard.wording import point_words
from jaxperf.history.curve import Curve
from jaxperf.history.series import Series
from jaxperf.history.studies import Contest, contests


@dataclass(frozen=True)
class Variant:
    name: str
    curve: Curve
    ratios: dict[str, float]
    """By release: its value over the leader's."""

    @property
    def readings(self) -> dict[str, tuple[str, float | None]]:
        unit = self.curve.benchmark.unit
        return {name: (point_words(point, unit), point.value) for name, point in self.curve.points.items()}


@dataclass(frozen=True)
class Standing:
    title: str
    release: str
    """The newest release on which the most variants ran."""
    variants: list[Variant]
    """The leader on that release first."""
    scale: Scale
    largest: float

    @property
    def description(self) -> str:
        """The sentences that all its variants' descriptions share."""
        sentences = [re.split(r"(?<=\.) ", variant.curve.benchmark.description) for variant in self.variants]
        return " ".join(
            sentence for sentence in sentences[0] if all(sentence in other for other in sentences)
        )


def _standing(contest: Contest, series: Series) -> Standing:
    curves = {variant: series.curves[name] for variant, name in contest.variants.items()}
    values = {variant: curve.values for variant, curve in curves.items()}
    release = max(reversed(series.releases), key=lambda r: sum(r in known for known in values.values()))
    sign = -1 if contest.higher_is_better else 1
    order = sorted(curves, key=lambda variant: sign * values[variant].get(release, sign * float("inf")))
    leader = {r: value for r, value in values[order[0]].items() if value > 0}
    variants = [
        Variant(
            name, curves[name], {r: v / leader[r] for r, v in values[name].items() if r in leader and v > 0}
        )
        for name in order
    ]
    ratios = [ratio for variant in variants for ratio in variant.ratios.values()]
    largest = max(known.get(release, 0.0) for known in values.values())
    return Standing(contest.title, release, variants, log_scale([1.0, *ratios]), largest)


def standings_by_study(series: Series) -> dict[str, list[Standing]]:
    studies: dict[str, list[Standing]] = defaultdict(list)
    position = {name: index for index, name in enumerate(series.curves)}
    found = contests(curve.benchmark for curve in series.curves.values())
    for contest in sorted(
        found, key=lambda c: (c.study, min(map(position.__getitem__, c.variants.values())))
    ):
        studies[contest.study].append(_standing(contest, series))
    return studies
