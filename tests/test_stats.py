import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxperf.judge.rule import Rule
from jaxperf.stats.intervals import log_ratio, pair_log_ratio, trimmed_estimate
from jaxperf.stats.watch import watch_of

observations = st.lists(st.floats(-3, 3), min_size=1, max_size=16)
samples = st.lists(st.floats(1e-7, 100), min_size=1, max_size=20)
RULE = Rule(1.1)
OPPOSITE = {"slower": "faster", "faster": "slower", "same": "same", "unsure": "unsure"}


@given(observations)
def test_swapping_the_sides_swaps_the_verdict(values):
    assert RULE.decide([-value for value in values]) == OPPOSITE[RULE.decide(values)]


@given(observations, st.randoms())
def test_the_order_of_pairs_does_not_matter(values, generator):
    assert trimmed_estimate(generator.sample(values, len(values))) == trimmed_estimate(values)


@given(observations)
def test_a_stricter_interval_contains_a_looser_one_and_the_estimate(values):
    estimate = trimmed_estimate(values)
    (low, high), (lower, higher) = estimate.interval(0.1), estimate.interval(0.001)
    assert lower <= low <= estimate.centre <= high <= higher


@given(observations)
def test_a_change_is_never_called_below_the_threshold(values):
    if Rule(1.2).decide(values) in ("slower", "faster"):
        assert abs(trimmed_estimate(values).centre) > math.log(1.2)


@given(observations)
def test_more_benchmarks_never_make_an_alarm_easier(values):
    if Rule(1.1, 100).decide(values) == "slower":
        assert Rule(1.1, 1).decide(values) == "slower"


@given(samples, st.floats(0.01, 100))
def test_drift_that_both_sides_share_cancels(drift, ratio):
    assert pair_log_ratio(drift, [value * ratio for value in drift]) == pytest.approx(
        math.log(ratio), abs=1e-9
    )


@given(st.integers(8, 40), st.floats(0.5, 2), st.floats(0.1, 10), st.data())
def test_what_a_side_gains_by_going_first_cancels_even_with_a_burst(turns, gain, ratio, data):
    base = [1.0 if turn % 2 else gain for turn in range(turns)]
    head = [ratio * (gain if turn % 2 else 1.0) for turn in range(turns)]
    data.draw(st.sampled_from([base, head]))[data.draw(st.integers(0, turns - 1))] *= 50
    assert pair_log_ratio(base, head) == pytest.approx(math.log(ratio), abs=1e-9)


@given(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9))
def test_a_greater_value_is_never_better(base, head):
    assert log_ratio(base, head) >= 0 if head >= base else log_ratio(base, head) <= 0


def test_three_pairs_that_agree_are_not_enough_for_an_alarm():
    assert RULE.decide([0.20, 0.21, 0.19]) == "unsure"
    assert RULE.decide([0.20, 0.21, 0.19] * 2) == "slower"


def test_one_wild_pair_delays_a_verdict_and_does_not_block_it():
    quiet = [0.01, -0.01, 0.0, 0.02, -0.02]
    assert [RULE.decide([2.0, *quiet * repeats]) for repeats in (1, 4)] == ["unsure", "same"]


def test_a_count_that_leaves_zero_is_slower():
    assert RULE.decide([log_ratio(0, 2)] * 5) == "slower"
    assert RULE.decide([log_ratio(0, 2), 0, 0, 0]) == "unsure"


@pytest.mark.parametrize("spread", [0.02, 0.1, 0.2])
def test_the_interval_covers_the_truth_about_nine_times_in_ten_or_more(spread):
    generator = random.Random(1)
    intervals = (
        trimmed_estimate([generator.gauss(0.3, spread) for _ in range(12)]).interval() for _ in range(2000)
    )
    assert sum(low <= 0.3 <= high for low, high in intervals) > 0.85 * 2000


def two_speeds(gap):
    return lambda r: r.gauss(0, 0.02) + math.log(gap) * (r.randint(0, 1) - r.randint(0, 1))


def verdicts_over_all_looks(ratio, noise, runs=1000):
    generator, tally = random.Random(2), Counter()
    for _ in range(runs):
        values = []
        while (verdict := RULE.decide(values)) == "unsure" and len(values) < 40:
            values.append(math.log(ratio) + noise(generator))
        tally[verdict] += 1
    return tally


@pytest.mark.parametrize("noise", [lambda r: r.gauss(0, 0.15), two_speeds(1.2), two_speeds(5)])
def test_looking_after_every_pair_keeps_false_alarms_rare(noise):
    tally = verdicts_over_all_looks(1, noise)
    assert tally["slower"] + tally["faster"] <= 10


@pytest.mark.parametrize(
    ("ratio", "noise"), [(1.15, lambda r: r.gauss(0, 0.15)), (1.15, two_speeds(1.15)), (2, two_speeds(2))]
)
def test_looking_after_every_pair_keeps_false_passes_rare(ratio, noise):
    assert verdicts_over_all_looks(ratio, noise)["same"] <= 10


def test_many_changes_in_one_run_each_need_less_evidence_and_a_lone_one_does_not():
    changed, quiet, rule = [0.7] * 6, [0.0] * 6, Rule(1.1, 100)
    assert rule.among([changed, *[quiet] * 99]).decide(changed) == "unsure"
    assert rule.among([changed] * 20 + [quiet] * 80).decide(changed) == "slower"


@pytest.mark.parametrize(("ratio", "wrong"), [(1.4, False), (1.5 * 1.15, True)])
def test_a_tolerated_ratio_is_judged_at_the_same_error_rates(ratio, wrong):
    generator, answers = random.Random(3), Counter()
    for _ in range(500):
        values = [generator.gauss(math.log(ratio), 0.15)]
        while (answer := RULE.accepts(values, 1.5)) is None and len(values) < 100:
            values.append(generator.gauss(math.log(ratio), 0.15))
        answers[answer] += 1
    assert answers[wrong] <= 5 and answers[not wrong] > 450


def test_four_pairs_that_agree_are_not_enough_for_a_pass():
    assert [RULE.decide([0.0] * pairs) for pairs in (4, 5)] == ["unsure", "same"]


@pytest.mark.parametrize("rows", [1, 3, 10, 112, 1000])
def test_a_change_needs_so_many_pairs_that_two_speeds_rarely_split_them_all_one_way(rows):
    assert rows * 2 / 4 ** Rule(1.1, rows).least_pairs < 0.01


def turn(seconds, cpu=0.01, queued=0.0):
    return {"value": seconds, "batches": [(1, seconds)], "cpu": cpu, "queued": queued, "resident": 0}


@pytest.mark.parametrize(
    ("stall", "mean"),
    [(turn(0.11), 0.02), (turn(0.11, queued=0.1), 0.01), (turn(0.11, cpu=0.11, queued=0.1), 0.02)],
    ids=["asleep", "waiting for a core", "computing"],
)
def test_only_a_wait_for_a_core_is_the_machines_stall(stall, mean):
    assert watch_of([turn(0.01)] * 9 + [stall]).mean == pytest.approx(mean)


def test_a_watch_tells_how_often_and_how_long_a_program_stalls():
    watch = watch_of(([turn(0.01)] * 9 + [turn(0.11)]) * 3 + [turn(0.01)] * 7)
    assert (watch.period, watch.stall) == (10, pytest.approx(0.1))


@pytest.mark.parametrize(("megabytes", "retained"), [(lambda n: n, 1e6), (lambda n: min(n, 20), 0)])
def test_memory_that_fills_up_and_stops_is_no_leak(megabytes, retained):
    turns = [turn(0.01) | {"resident": megabytes(n) * 10**6} for n in range(40)]
    assert watch_of(turns).retained == retained
