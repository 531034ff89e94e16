"""One fit for a curve, what became of a regression, and where further pairs go. All on invented numbers."""

import math
import random
from statistics import median

import pytest
from conftest import REPOSITORY
from hypothesis import given
from hypothesis import strategies as st
from synthetic_history import Invented, benchmark, write_history

from jaxperf.history.blocks import left_from
from jaxperf.history.curve import bare_jumps
from jaxperf.history.run import run
from jaxperf.history.series import load_history
from jaxperf.history.sweep import Plan
from jaxperf.options import Options
from jaxperf.records import diagnoses, store
from jaxperf.search.axes import jax_releases
from jaxperf.stats.levels import Round, fit_levels
from jaxperf.targets.versions.catalogue import catalogue
from scripts.simulation import Machine, Program, SimulatedExecutor

VERSIONS = [release.version for release in catalogue().releases]


def curve_of(folder, values, **options):
    write_history(folder, [Invented(benchmark("b"), values, **options)], VERSIONS[: len(values)])
    return load_history(folder)[0].curves["b"]


@given(st.lists(st.floats(-20, 20), min_size=2, max_size=8), st.randoms())
def test_exact_rounds_give_exact_levels_whatever_the_machines_drift(truth, chance):
    drifts = [chance.uniform(-3, 3) for _ in truth]
    pairs = [(index, chance.randrange(index)) for index in range(1, len(truth))]
    levels = fit_levels([Round({str(i): truth[i] + drifts[pair[0]] for i in pair}) for pair in pairs])
    assert [levels.difference("0", str(i)) for i in range(len(truth))] == pytest.approx(
        [level - truth[0] for level in truth], abs=1e-6
    )


def test_intervals_cover_the_truth_about_nine_times_in_ten_though_some_processes_are_odd():
    chance, covered = random.Random(0), 0
    for _ in range(200):
        rounds = [
            Round({name: chance.gauss(0, 0.3 if chance.random() < 0.05 else 0.08) for name in names})
            for names in ("rabcd", "refgh", "de")
            for _ in range(4)
        ]
        levels = fit_levels(rounds)
        covered += abs(levels.difference("a", "h")) <= levels.reach(["a"], ["h"])
    assert 168 <= covered <= 194


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 4, 4, 1, 1], [("fixed", 3, 1)]),
        ([1, 8, 8, 2, 2], [("unfixed", None, 2)]),
        ([1, 2, 2, 6, 6], [("unfixed", None, 2), ("unfixed", None, 3)]),
        ([1, 12, 1.35, 1.35], [("unfixed", None, 1.35)]),
        ([1, 1.5, 1.7, 1.9, 2.1], [("unfixed", None, 2.1)]),
        ([1, 2, 1, 1, 3], [("fixed", 2, 1), ("unfixed", None, 3)]),
        ([1, 1.5, 1.35, 1.2, 1.05, 1, 1], [("fixed", 4, 1)]),
        ([1, 1.5, 1.35, 1.2, 1.13], [("unsettled", None, 1.13)]),
    ],
)
def test_what_became_of_each_regression(tmp_path, values, expected):
    found = [(s.status, s.fixed_in, s.now) for s in curve_of(tmp_path, values).steps if s.slower]
    assert found == [(status, fix and VERSIONS[fix], pytest.approx(now)) for status, fix, now in expected]


@pytest.mark.parametrize(
    ("values", "creeps"), [([1.04**i for i in range(25)], True), ([1] * 12 + [3] * 13, False)]
)
def test_small_steps_that_add_up_are_creep_and_a_confirmed_step_is_not(tmp_path, values, creeps):
    assert bool(curve_of(tmp_path, values).creep) == creeps


@pytest.mark.parametrize("seed", range(3))
def test_run_finds_a_step_just_beyond_the_threshold(tmp_path, seed):
    truth = dict(zip(VERSIONS, [1, 1, 1, 1.16, 1.16], strict=False))
    executor = SimulatedExecutor(
        Machine(seed, 0.03), lambda spec, row: truth[spec.label] / 100, Options(results=tmp_path)
    )
    (curve,) = run(executor, f"{VERSIONS[0]}..{VERSIONS[4]}", Plan()).series().curves.values()
    assert [step.after for step in curve.steps] == [VERSIONS[3]]


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_run_ends_with_the_true_steps_and_compares_with_the_release_before(tmp_path, seed):
    truth = dict(zip(VERSIONS, [1, 1, 1, 3, 3, 3, 1, 1, 1.3, 1.3, 1.3, 1.3], strict=False))
    machine = Machine(seed, process_spread=0.08)
    executor = SimulatedExecutor(
        machine, lambda spec, row: truth[spec.label] / 100, Options(results=tmp_path)
    )
    (curve,) = run(executor, f"{VERSIONS[0]}..{VERSIONS[11]}", Plan(rounds=2)).series().curves.values()
    found = [(VERSIONS.index(step.after), step.status) for step in curve.steps]
    assert found == [(3, "fixed"), (6, None), (8, "unfixed")]
    assert {(VERSIONS[2], VERSIONS[6]), (VERSIONS[7], VERSIONS[11])} <= curve.checks.keys()
    assert not bare_jumps(curve)


def first_sweep(folder, spread, plan, factor=1):
    def truth(spec, row):
        return 0.001 * (1 if spec.label == VERSIONS[7] else factor)

    executor = SimulatedExecutor(Machine(0, spread, odd_processes=0), truth, Options(results=folder, watch=0))
    run(executor, f"{VERSIONS[0]}..{VERSIONS[7]}", plan)
    return store.load_all(folder, "sweep")[0].rounds["simulated"]


@pytest.mark.parametrize(("spread", "asked", "rounds"), [(0.01, None, 2), (0.3, None, 6), (0.3, 3, 3)])
def test_points_get_more_rounds_where_processes_disagree(tmp_path, spread, asked, rounds):
    assert len(first_sweep(tmp_path, spread, Plan(rounds=asked, confirm_budget=0))) == rounds


def test_points_far_from_the_reference_get_no_fewer_turns(tmp_path):
    rounds = first_sweep(tmp_path, 0.01, Plan(confirm_budget=0), factor=5)
    assert min(len(reading.samples) for row in rounds for reading in row) >= 8


@pytest.mark.parametrize("points", [2, 5])
def test_a_point_far_faster_than_the_reference_gets_warm_in_a_watch(tmp_path, points):
    def truth(spec, row):
        return Program(0.005 if spec.label == VERSIONS[points - 1] else 0.00005, cold=2)

    executor = SimulatedExecutor(Machine(0, 0.01, odd_processes=0), truth, Options(results=tmp_path))
    run(executor, f"{VERSIONS[0]}..{VERSIONS[points - 1]}", Plan(rounds=2, confirm_budget=0))
    reference, *others = store.load_all(tmp_path, "sweep")[0].rounds["simulated"][0]
    assert reference.watch
    for other in others:
        assert 70 < median(reference.samples) / median(other.samples) < 140


@pytest.mark.parametrize(("budget", "rows_by_trial"), [(0, [1]), (900, [2])])
def test_smaller_jumps_share_the_workers_of_large_ones_only_within_the_budget(
    tmp_path, budget, rows_by_trial
):
    def truth(spec, row):
        return 0.01 * ((3, 1.35)[row] if spec.label == VERSIONS[1] else 1)

    machine = Machine(0, process_spread=0.01, odd_processes=0)
    executor = SimulatedExecutor(machine, truth, Options(results=tmp_path), rows=2)
    run(executor, f"{VERSIONS[0]}..{VERSIONS[1]}", Plan(confirm_budget=budget))
    assert [len(record.rounds) for record in store.load_all(tmp_path, "confirmation")] == rows_by_trial


def test_run_explains_each_regression_once(tmp_path):
    def truth(spec, row):
        return 0.1 if spec.label == "0.4.33" and "thunk" not in spec.variables.get("XLA_FLAGS", "") else 0.01

    for _ in range(2):
        executor = SimulatedExecutor(Machine(0), truth, Options(results=tmp_path))
        (curve,) = run(executor, "0.4.30..0.4.33", Plan(explain=1)).series().curves.values()
        stored = diagnoses.load_all(tmp_path)
        assert len(stored) == 2  # As it was found, and once it had been followed to the newest release.
    assert curve.steps[0].diagnosis == (found := stored[-1])
    assert (found.phase, [way.value for way in found.workarounds]) == (
        "execute",
        ["--xla_cpu_use_thunk_runtime=false"],
    )


@pytest.mark.parametrize("last", ["0.4.33", "0.4.35", "0.4.38"])
def test_a_way_round_is_followed_to_the_last_release_in_which_it_works(tmp_path, last):
    def truth(spec, row):
        is_cured = "thunk" in spec.variables.get("XLA_FLAGS", "") and spec.label <= last
        return 0.01 if spec.label < "0.4.33" or is_cured else 0.1

    for newest in ("0.4.34", "0.4.38"):
        executor = SimulatedExecutor(Machine(0), truth, Options(results=tmp_path))
        (curve,) = run(executor, f"0.4.31..{newest}", Plan(explain=1)).series().curves.values()
        assert [way.works_up_to for way in curve.steps[0].diagnosis.workarounds] == [min(last, newest)]


def test_what_is_left_of_a_curves_regressions_multiplies_up_to_its_points():
    for curve in load_history(REPOSITORY / "docs/history")[0].curves.values():
        later = 0.0
        for step in (step for step in reversed(curve.steps) if step.slower and step.ratio):
            if step.fixed_in:
                assert curve.worsening(step.before, step.fixed_in) <= math.log(1.1)
            else:
                assert math.log(step.now) + later == pytest.approx(
                    curve.worsening(step.before, curve.measured[-1])
                )
                later += max(0, math.log(step.now))


def test_every_block_of_a_long_sweep_is_measured_beside_every_other_and_only_once(tmp_path):
    for _ in range(2):
        executor = SimulatedExecutor(Machine(0), lambda spec, row: 0.001, Options(results=tmp_path, watch=0))
        run(executor, f"{VERSIONS[0]}..{VERSIONS[21]}", Plan(rounds=2, confirm_budget=0))
    blocks = [
        {VERSIONS.index(target.release) // 7 for target in record.targets[1:]}
        for record in store.load_all(tmp_path, "sweep")
    ]
    assert blocks == [{0}, {1}, {2}, {0, 1, 2}, {0, 1, 2}]


def test_a_slower_python_does_not_show_as_a_change_of_jax(tmp_path, monkeypatch):
    monkeypatch.setattr(jax_releases, "installed_python", lambda version: version in ("3.11", "3.12"))
    pythons = {}

    def truth(spec, row):
        python = spec.python or catalogue().find(spec.label).pythons[0]
        pythons.setdefault(spec.label, set()).add(python)
        return 0.001 if python == "3.11" else 0.002

    executor = SimulatedExecutor(Machine(0), truth, Options(results=tmp_path, watch=0))
    series = run(executor, "0.4.13,0.4.14,0.4.16,0.4.30,0.11.0", Plan(rounds=4)).series()
    (curve,) = series.curves.values()
    assert [pythons[name] for name in curve.points] == [{"3.11"}] * 2 + [{"3.11", "3.12"}] + [{"3.12"}] * 2
    assert [point.value / curve.points["0.11.0"].value for point in curve.points.values()] == pytest.approx(
        [1] * 5, rel=0.2
    )
    assert all(point.joined for point in curve.points.values()) and not curve.steps
    assert series.reference == "0.11.0"


def test_points_that_are_measured_are_not_named_as_open():
    blocks = [("a", "b"), ("c", "d"), ("a", "c")]
    assert [left_from(index, blocks) for index in (1, 2)] == [
        "the points of c, d",
        "the rounds of distant points",
    ]
