"""The search on a simulated machine."""

import pytest

from jaxperf.search.bisection import Finding
from scripts import simulation
from scripts.search_accuracy import search_is_right


def search(history):
    return simulation.search(simulation.Machine(0), [value and value / 100 for value in history])


def spans(findings):
    return sorted((found.before, found.after, found.result.verdict) for found in findings)


@pytest.mark.parametrize(("steps", "least"), [(0, 40), (1, 39), (2, 38)])
def test_planted_steps_are_placed_exactly(steps, least):
    assert sum(search_is_right(seed, steps) for seed in range(40)) >= least


def test_ends_that_do_not_differ_stop_the_search():
    ends, steps = search([1, 5, 5, 1]).bisect(3)
    assert (ends.verdict, steps) == ("same", [])


def test_a_scan_finds_what_came_and_went():
    assert spans(search([1, 1, 5, 5, 1]).scan(4)) == [(1, 2, "slower"), (3, 4, "faster")]


def test_a_partial_fix_is_found_beside_the_regression():
    assert spans(search([1, 1, 80, 9, 9]).bisect(4)[1]) == [(1, 2, "slower"), (2, 3, "faster")]


def test_a_point_that_cannot_run_is_stepped_round():
    assert spans(search([1, 1, 1, None, 1, 3, 3]).bisect(6)[1]) == [(4, 5, "slower")]


def test_a_step_among_points_that_cannot_run_is_a_range():
    history = [1, 1, None, None, 3, 3]
    for findings in (search(history).bisect(5)[1], search(history).scan(5)):
        assert spans(findings) == [(1, 4, "slower")]
        assert not findings[0].exact


def test_a_scan_gets_past_a_first_point_that_cannot_run():
    assert spans(search([None, 1, 3]).scan(2)) == [(1, 2, "slower")]


def test_a_gradual_slowdown_blames_no_single_release():
    steps = search([1.01**index for index in range(41)]).bisect(40)[1]
    assert steps
    assert not any(step.exact for step in steps)


@pytest.mark.parametrize(
    ("history", "is_exact"), [([1] * 200 + [2] * 168, True), ([1.002**index for index in range(368)], False)]
)
def test_a_commit_is_named_only_if_it_holds_most_of_the_change(history, is_exact):
    commits = search(history)
    found = commits.narrow_to_one(Finding(0, 367, commits.compare(0, 367)))
    assert found.exact == is_exact
    assert found.after == 200 or not is_exact
