"""Neighbouring points correct each other, and no real change is lost by it. All on invented numbers."""

import json
import math
import random
from itertools import accumulate, pairwise

import pytest
from synthetic_history import Invented, benchmark, write_history

from jaxperf.dashboard.downloads import files
from jaxperf.history.confirm import doubts_about
from jaxperf.history.curve import JUMP, bare_jumps
from jaxperf.history.series import load_history
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.stats.levels import Round, fit_levels
from jaxperf.stats.pooling import pooled
from jaxperf.suites.case import Case
from jaxperf.targets.versions.catalogue import catalogue

VERSIONS = [release.version for release in catalogue().releases][:36]


def swept(truth, chance):
    """Two rounds of each block of seven, beside the first point."""
    blocks = [[0, *range(first, first + 7)] for first in range(1, len(truth), 7)]
    return fit_levels(
        [Round({VERSIONS[i]: chance.gauss(truth[i], 0.1) for i in block}) for block in blocks * 2]
    )


@pytest.mark.parametrize(
    ("change", "most_error"),
    [
        (lambda chance: 0, 0.3),
        (lambda chance: chance.choice([-0.3, 0.3]) * (chance.random() < 0.08), 0.6),
        (lambda chance: 0.02, 0.7),
        (lambda chance: chance.gauss(0, 0.3), 1.2),
    ],
    ids=["flat", "steps", "creep", "every release differs"],
)
def test_pooling_gains_much_or_costs_little_and_its_intervals_cover_the_truth(change, most_error):
    chance, squares, covered = random.Random(0), [0.0, 0.0], 0
    for _ in range(150):
        truth = list(accumulate(change(chance) for _ in VERSIONS))
        own = swept(truth, chance)
        both = pooled(own, list(pairwise(VERSIONS)))
        first, last = chance.randrange(12), chance.randrange(24, 36)
        errors = [
            fit.difference(VERSIONS[first], VERSIONS[last]) - (truth[last] - truth[first])
            for fit in (own, both)
        ]
        squares = [total + error**2 for total, error in zip(squares, errors, strict=True)]
        covered += abs(errors[1]) <= both.reach([VERSIONS[first]], [VERSIONS[last]])
    assert squares[1] < most_error * squares[0]
    assert covered >= 123


def series_of(folder, values, confirmed=False):
    write_history(folder, [Invented(benchmark("b"), values, confirmed)], VERSIONS, noise=0.15)
    return load_history(folder)[0]


def test_a_lasting_shift_stays_a_jump_and_noise_does_not(tmp_path):
    curve = series_of(tmp_path, [1] * 20 + [1.8] * 16).curves["b"]
    assert len(bare_jumps(curve.unpooled())) > 1
    assert bare_jumps(curve) == [tuple(VERSIONS[19:21])]


def test_a_confirmed_regression_in_one_release_keeps_its_size(tmp_path):
    values = [1] * 20 + [1.25] + [1] * 15
    assert not bare_jumps(series_of(tmp_path / "unchecked", values).curves["b"])
    curve = series_of(tmp_path / "checked", values, confirmed=True).curves["b"]
    assert [step.ratio for step in curve.steps] == pytest.approx([1.25, 1 / 1.25], rel=0.15)


def test_a_jump_that_pooling_takes_for_noise_is_still_compared_but_last(tmp_path):
    series = series_of(tmp_path, [1] * 20 + [1.35] * 16)
    curve = series.curves["b"]
    sizes = {q.points: q.size for q in doubts_about(series.curves, [Case(curve.benchmark)], UntilVerdict())}
    hidden = set(bare_jumps(curve.unpooled())) - set(bare_jumps(curve))
    assert hidden <= sizes.keys()
    assert any(sizes[ends] < math.log(JUMP) for ends in hidden)


def test_the_download_keeps_each_point_as_it_was_measured(tmp_path):
    series = series_of(tmp_path, [1] * 36)
    points = json.loads(files(series)["history.json"])["benchmarks"][0]["points"]
    values, own = ([point[key] for point in points] for key in ("value", "unpooled"))
    assert max(values) / min(values) < 1.15 < 1.3 < max(own) / min(own)
