"""The real runner on a simulated machine."""

from collections import Counter

from jaxperf.measure.paired import Policy
from jaxperf.measure.rounds import Effort, Rounds
from scripts.simulation import CASE, Machine, SimulatedSide, compare


def verdicts(ratio, runs):
    return Counter(compare(Machine(seed), 0.01, 0.01 * ratio).verdict for seed in range(runs))


def test_identical_code_is_not_called_changed():
    tally = verdicts(1, 500)
    assert tally["slower"] + tally["faster"] <= 1
    assert tally["unsure"] <= 50


def test_a_twenty_percent_slowdown_is_seen():
    assert verdicts(1.2, 200)["slower"] >= 190


def test_a_clear_change_stops_early():
    assert compare(Machine(0), 0.01, 0.05).pairs == 4


def test_turns_are_balanced_and_the_first_side_alternates():
    machine = Machine(0)
    rounds = Rounds([SimulatedSide(machine, 1e-6, name) for name in "AB"], Effort(seconds=0), needs_all=True)
    for _ in range(2):
        list(rounds.run([CASE], ""))
    assert "".join(machine.turns) == "ABBAABBA" + "BAABBAAB"


def test_calls_of_a_minute_get_one_sample_a_process_and_still_a_verdict():
    machine = Machine(3)
    result = compare(machine, 60, 600, Policy(budget=1))
    assert result.verdict == "slower"
    assert len(machine.turns) == 2 * result.pairs


def test_the_budget_ends_a_noisy_comparison_and_says_what_would_settle_it():
    result = compare(Machine(1, process_spread=0.4), 0.01, 0.01, Policy(budget=0))
    assert (result.verdict, result.pairs) == ("unsure", 6)
    assert "settle" in result.notes[-1]


def test_a_failure_names_its_side():
    result = compare(Machine(0), 0.01, None)
    assert (result.verdict, result.notes) == ("failed", ("head: it cannot run here",))
