"""The real runner on a simulated machine."""

from collections import Counter
from dataclasses import replace

import pytest

from jaxperf.judge.judgement import judge
from jaxperf.judge.rule import Rule
from jaxperf.measure.efforts import Progress, ShortRun
from jaxperf.measure.rounds import Rounds
from jaxperf.measure.shortcuts import Shortcuts
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.measure.trial import Trial
from jaxperf.records.model import Reading, TargetInfo
from jaxperf.targets.spec import Released, Spec
from scripts.simulation import (
    CASE,
    Machine,
    Program,
    SimulatedExecutor,
    SimulatedLink,
    SimulatedSide,
    compare,
    compare_suite,
)


def verdicts(base, head, runs, **noise):
    return Counter(compare(Machine(seed, **noise), base, head).verdict for seed in range(runs))


def test_identical_code_is_not_called_changed():
    tally = verdicts(0.01, 0.01, 300)
    assert tally["slower"] + tally["faster"] <= 1
    assert tally["unsure"] <= 15


def test_a_twenty_percent_slowdown_is_seen():
    assert verdicts(0.01, 0.012, 100)["slower"] >= 98


def test_a_clear_change_stops_early():
    assert [compare(Machine(0), 0.01, head).pairs for head in (0.05, 0.5)] == [5, 5]


def test_turns_are_balanced_and_the_first_side_alternates():
    machine = Machine(0)
    sides = [SimulatedSide(machine, lambda row: 1e-6, TargetInfo(name, "", "", "")) for name in "AB"]
    for number in range(2):
        list(Rounds(sides, True, Shortcuts()).run([(CASE, ShortRun(limit=9, spread=1))], number))
    assert "".join(machine.turns) == "ABBAABBA" + "BAABBAAB"


def test_calls_of_a_minute_get_one_sample_a_process_and_still_a_verdict():
    machine = Machine(3)
    result = compare(machine, 30, 300, UntilVerdict(budget=1))
    assert result.verdict == "slower"
    assert len(machine.turns) == 2 * result.pairs


def test_the_budget_ends_a_noisy_comparison_and_says_what_would_settle_it():
    result = compare(Machine(1, process_spread=0.4), 0.01, 0.01, UntilVerdict(budget=0))
    assert result.verdict == "unsure" and result.pairs < 8
    assert "settle" in result.notes[-1]


def test_pairs_go_on_while_the_budget_lasts_unless_their_number_is_given():
    programs = Program(0.01, slow_speed=2), Program(0.015, slow_speed=2)
    found = [compare(Machine(seed), *programs) for seed in range(20)]
    assert sum(result.verdict == "slower" and result.pairs > 16 for result in found) >= 10
    assert (
        max(compare(Machine(seed), *programs, UntilVerdict(max_pairs=16)).pairs for seed in range(20)) == 16
    )


def test_a_failure_names_its_side():
    result = compare(Machine(0), 0.01, None)
    assert (result.verdict, result.notes) == ("failed", ("head: it cannot run here",))


@pytest.mark.parametrize(("period", "stall"), [(10, 0.02), (50, 0.1), (800, 2.0)])
def test_a_stall_on_few_calls_is_slower_and_says_how_often(period, stall):
    found = [compare(Machine(seed), 0.002, Program(0.002, stall, period)) for seed in range(10)]
    assert {(result.verdict, result.basis) for result in found} == {("slower", "mean")}
    assert all("head: one call in" in " ".join(result.notes) for result in found)


def test_the_same_stalls_on_both_sides_are_no_change():
    program = Program(0.002, 0.1, 50)
    tally = verdicts(program, program, 30)
    assert tally["same"] >= 27 and not tally["slower"] + tally["faster"]


def test_the_machines_stalls_raise_no_alarm():
    tally = verdicts(0.01, 0.01, 50, stalls_per_second=1)
    assert tally["same"] >= 40
    assert not tally["slower"] + tally["faster"]


def test_a_cost_rarer_than_the_watch_needs_a_longer_one():
    rare = Program(0.002, 10.0, 4000)
    assert compare(Machine(0), 0.002, rare).calls < 4000
    assert compare(Machine(0), 0.002, rare, UntilVerdict(watch=20, budget=600)).verdict == "slower"


def test_calls_that_get_ever_slower_are_reported():
    result = compare(Machine(0), 0.002, Program(0.002, growth=4e-6))
    assert result.verdict == "slower"
    assert any("head: calls get slower" in note for note in result.notes)


def test_calls_that_turn_slow_only_after_many_others_are_seen():
    class Late(Program):
        def cost(self, made, calls):
            return calls * self.seconds * (3 if made > 150 else 1), 0.0

    assert verdicts(0.002, Late(0.002), 10) == {"slower": 10}


def test_memory_that_each_call_keeps_gets_a_row_of_its_own():
    steady = Program(0.01)
    time, memory = compare_suite(Machine(0), steady, replace(steady, leak=10**6), UntilVerdict(), rows=1)
    assert (time.verdict, memory.verdict, memory.name, memory.head) == (
        "same",
        "slower",
        "row0.memory_growth",
        1e6,
    )


def test_hitting_the_time_limit_is_slower_by_the_known_factor():
    result = compare(Machine(0), 1.0, 10_000)
    assert (result.verdict, result.basis, result.pairs, result.head) == ("slower", "bound", 1, CASE.timeout)
    assert result.ratio == CASE.timeout / result.base


def test_a_time_limit_that_base_nearly_hit_too_proves_nothing():
    assert compare(Machine(0), 450, 700).verdict == "failed"


def test_few_pairs_leave_a_suite_unsure_and_never_lower_the_evidence_asked():
    program, stop = Program(0.01, slow_speed=2), UntilVerdict(max_pairs=6, watch=0)
    runs = [compare_suite(Machine(seed, 0.01, 0), program, program, stop, rows=112) for seed in range(12)]
    assert not any(result.changed for results in runs for result in results)


def test_a_plain_change_gets_the_pairs_that_it_needs_whatever_their_limit():
    executor = SimulatedExecutor(Machine(0), lambda spec, row: 0.01 if spec.label == "base" else 0.05)
    specs = tuple(Spec(label, Released("0")) for label in ("base", "head"))
    (result,) = executor.run(Trial(specs, (CASE,), UntilVerdict(max_pairs=5), among=112)).record.results
    assert result.verdict == "slower" and result.pairs >= 8


@pytest.mark.parametrize(("exact", "pairs"), [(True, 2), (False, 5)])
def test_only_a_count_that_is_known_to_be_exact_needs_just_two_pairs(exact, pairs):
    info, pair = replace(CASE.info, unit="count", exact=exact), [Reading((7.0,)), Reading((9.0,))]
    found = [judge(info, [pair] * count, Rule(1.1), "AB").result.verdict for count in (pairs - 1, pairs)]
    assert found == ["unsure", "slower"]


@pytest.mark.parametrize(
    ("tolerated", "accepted"), [({"row0": 2.5}, True), ({"row0": 1.6}, False), ({"b": 9}, None)]
)
def test_a_slowdown_is_accepted_up_to_its_ratio(tolerated, accepted):
    result = compare(Machine(0), 0.01, 0.02, UntilVerdict(tolerated=tolerated))
    assert (result.verdict, result.accepted) == ("slower", accepted)


def test_a_side_that_does_not_finish_is_never_accepted():
    result = compare(Machine(0), 1.0, 10_000, UntilVerdict(tolerated={"row0": 1e9}))
    assert (result.verdict, result.tolerated) == ("slower", None)


def test_slow_first_calls_on_one_side_are_no_change():
    class SlowToStart(Program):
        def cost(self, made, calls):
            return calls * (0.06 if made < 2 else self.seconds), 0.0

    found = [compare(Machine(seed), 0.005, SlowToStart(0.005), UntilVerdict(watch=0)) for seed in range(20)]
    assert {result.verdict for result in found} == {"same"}


@pytest.mark.parametrize(("set_up", "is_enough"), [(0.02, True), (2.0, False)])
def test_noisy_turns_go_on_only_where_a_new_pair_would_cost_more(set_up, is_enough):
    base, head = (
        Progress([{"value": value} for value in values], seconds=0.05, set_up=set_up)
        for values in ([1.0] * 6, [0.9, 1.1, 0.93, 1.07, 0.95, 1.05])
    )
    assert ShortRun(limit=0.095, spread=0.04).is_enough([base, head]) == is_enough


def test_turns_that_differ_only_by_their_order_are_not_taken_for_noise():
    base, head = (
        Progress([{"value": value} for value in 4 * values], seconds=0.05)
        for values in ([0.85, 1.0], [1.0, 0.85])
    )
    assert ShortRun(limit=0.095, spread=0.015).is_enough([base, head])


def test_benchmarks_that_share_workers_share_the_cost_of_their_start(monkeypatch):
    load = SimulatedLink._load

    def slow_only_at_first(link):
        seconds = 1e-4 if link.program else 2.0
        return load(link) | {"seconds": seconds}

    monkeypatch.setattr(SimulatedLink, "_load", slow_only_at_first)
    machine = Machine(0, stalls_per_second=0)
    sides = [SimulatedSide(machine, lambda row: 1e-4, TargetInfo(name, "", "", "")) for name in "AB"]
    cases = [replace(CASE, info=replace(CASE.info, function=name)) for name in "wxyz"]
    outcomes = Rounds(sides, True, Shortcuts()).run(
        [(case, ShortRun(limit=9, spread=1)) for case in cases], 0
    )
    assert [outcome.seconds for _, outcome in outcomes] == pytest.approx([0.5] * 4, abs=0.02)
