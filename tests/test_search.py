"""The search on a simulated machine."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from packaging.version import Version
from rich.console import Console

from jaxperf.cli import bisect as bisect_command
from jaxperf.cli.explain_report import headline
from jaxperf.explain.change import explain
from jaxperf.explain.largest import largest_change
from jaxperf.judge.rule import Rule
from jaxperf.measure.stopping import UntilVerdict
from jaxperf.options import Options
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.bisect import bisect
from jaxperf.search.bisection import Answer, Attempt, Finding
from jaxperf.search.culprit import between_commits, find_commit
from jaxperf.search.dependencies import check_dependencies
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Released, Spec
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


def test_a_small_step_and_a_fix_are_found_in_halves_that_only_got_a_glance():
    found = search([1, 1, 1.25, 1.25, 1.25, 1.25, 1.25, 1.25, 10, 10, 10, 7]).bisect(11)[1]
    assert spans(found) == [(1, 2, "slower"), (7, 8, "slower"), (10, 11, "faster")]


def search_with_a_verdict(history, ends, verdict):
    """Return a search on a quiet machine, in which each full comparison of these two points gets this verdict."""
    found = simulation.search(simulation.Machine(0, 0.01, 0), [value / 100 for value in history])
    ask, ratio = found.ask, 1.05 if verdict in ("same", "unsure") else None
    answer = Answer(Result("simulated", verdict, "seconds", ratio))
    found.ask = lambda low, high, attempt: answer if (low, high) == ends else ask(low, high, attempt)
    return found


@pytest.mark.parametrize("verdict", ["same", "unsure", "failed", "skipped"])
def test_a_range_beside_a_step_is_undecided_unless_it_is_the_same(verdict):
    found = search_with_a_verdict([1, 1, 3, 3, 3], (2, 4), verdict)
    assert spans(found.bisect(4)[1]) == [(1, 2, "slower")]
    assert spans(found.undecided) == ([] if verdict == "same" else [(2, 4, verdict)])


def test_an_unsure_half_is_undecided_in_a_search_without_glances():
    found = search_with_a_verdict([1, 1, 3, 3, 3], (2, 4), "unsure")
    found.glance = lambda low, high, bar: Answer(Result("simulated", "unsure", "seconds"))
    assert spans(found.bisect(4)[1]) == [(1, 2, "slower")]
    assert spans(found.undecided) == [(2, 4, "unsure")]


@pytest.mark.parametrize("verdict", ["unsure", "failed"])
def test_neighbours_without_a_verdict_are_undecided_in_a_scan(verdict):
    found = search_with_a_verdict([1, 3, 3, 3], (1, 2), verdict)
    assert spans(found.scan(3)) == [(0, 1, "slower")]
    assert spans(found.undecided) == [(1, 2, verdict)]


def test_a_step_whose_confirmation_fails_is_undecided():
    found = search_with_a_verdict([1, 3], (0, 1), "failed")
    assert not found.narrow(Finding(0, 1, Result("simulated", "slower", "seconds", 3)))
    assert spans(found.undecided) == [(0, 1, "failed")]


@pytest.mark.parametrize(
    ("history", "unseen"),
    [([None, None, 1, 1], (0, 2)), ([1, 1, None, None], (1, 3)), ([None, None], (0, 1))],
)
def test_points_that_cannot_run_at_an_end_of_a_scan_are_undecided(history, unseen):
    found = search(history)
    assert not found.scan(len(history) - 1)
    assert spans(found.undecided) == [(*unseen, "failed")]


@pytest.mark.parametrize(("second", "is_step"), [("unsure", False), ("slower", True)])
def test_a_step_of_a_scan_needs_two_verdicts(second, is_step):
    found, verdicts = search([1, 1]), {Attempt.FIRST: "unsure", Attempt.SECOND_OPINION: second}
    found.ask = lambda low, high, attempt: Answer(
        Result("simulated", verdicts.get(attempt, "slower"), "seconds", 1.3)
    )
    assert (bool(found.scan(1)), bool(found.undecided)) == (is_step, not is_step)


def test_a_second_opinion_in_a_scan_needs_the_evidence_of_all_the_rows():
    executor, case = Counted([30]), replace(simulation.CASE, address={"row": 0})
    inquiry = Inquiry(executor, case, UntilVerdict(watch=0), together=(case,) * 20)
    result = inquiry.compare(*SpecReader(executor.options).specs("0.4.31", "0.4.33"), Attempt.SECOND_OPINION)
    assert result.pairs >= Rule(1.1, rows=20).least_pairs


def said_of_commits(found, count):
    """Return what is said of a 3x slowdown along so many commits, of which none is another's parent."""
    commits = [SimpleNamespace(hash=str(n), short=f"c{n}", parent=None) for n in range(count)]
    whole = Finding(0, count - 1, Result("simulated", "slower", "seconds", 3))
    return find_commit(SimpleNamespace(search=lambda specs, show: found), "jax", commits, [], whole).detail


@pytest.mark.parametrize(
    ("history", "ends", "verdict", "words"),
    [
        ([1, 1, 3], (1, 2), "unsure", "within c0..c2; it is undecided whether c1..c2 holds it"),
        ([1, 3], (0, 1), "unsure", "neither confirmed nor ruled out"),
        ([1, 3], (0, 1), "same", "did not hold"),
        ([1, 1, 3], (0, 1), "same", "within c1..c2; the first is not the parent of the second"),
    ],
)
def test_a_search_that_names_no_commit_gives_the_true_reason(history, ends, verdict, words):
    assert words in said_of_commits(search_with_a_verdict(history, ends, verdict), len(history))


def test_a_downgrade_names_the_commit_that_it_loses():
    older = SimpleNamespace(hash="0", parent=None)
    newer = SimpleNamespace(hash="1", parent=older, subject="Fuse the loop", pull_request=None)
    culprit = between_commits("dependency", newer, older, Result("simulated", "slower", "seconds", 3))
    assert (culprit.commit, culprit.subject) == ("1", "Fuse the loop")
    assert "without this commit" in culprit.detail


@pytest.mark.parametrize(
    ("change", "left", "finding"), [(1.12, 1.09, "unknown"), (1.12, 1.01, "cause"), (3, 1.09, "cause")]
)
def test_a_dependency_is_blamed_only_if_most_of_the_change_goes_with_it(change, left, finding):
    targets = [TargetInfo(name, name, name, "3.11", packages={"numpy": name}) for name in "12"]
    alike = Result("simulated", "same", "seconds", left)
    inquiry = SimpleNamespace(targets=lambda *specs: targets, compare=lambda *specs: alike)
    specs = [Spec(name, Released(name)) for name in "12"]
    assert (
        check_dependencies(inquiry, *specs, replace(alike, verdict="slower", ratio=change)).finding == finding
    )


def pairs_beside_a_large_step(fix, kind="benchmark"):
    """Search a slowdown at point 2 and a partial fix at point 3. Return the pairs that compared points 2 and 4."""
    history, loaded = [0.01, 0.01, 0.8, 0.8 * fix, 0.8 * fix], []

    def cost(spec, row):
        loaded.append(int(spec.label))
        return history[loaded[-1]]

    executor = simulation.SimulatedExecutor(simulation.Machine(0, 0.01, 0), cost)
    inquiry = Inquiry(executor, replace(simulation.CASE, kind=kind), UntilVerdict(watch=0))
    specs = [Spec(str(point), Released(str(point))) for point in range(5)]
    steps = inquiry.search(specs, lambda low, high: None).bisect(4)[1]
    assert spans(steps) == [(1, 2, "slower"), (2, 3, "faster")]
    assert all(step.result.pairs >= 5 for step in steps)
    return sum(set(pair) == {2, 4} for pair in zip(loaded[::2], loaded[1::2], strict=True))


def test_a_range_with_a_plain_change_is_searched_without_waiting_for_its_verdict():
    assert 2 <= pairs_beside_a_large_step(0.2) <= 3


@pytest.mark.parametrize(("fix", "kind"), [(0.75, "benchmark"), (0.2, "part")])
def test_a_small_change_or_a_part_of_a_script_waits_for_the_verdict_on_its_range(fix, kind):
    assert pairs_beside_a_large_step(fix, kind) >= 5


class Counted(simulation.SimulatedExecutor):
    """Each row slows by its factor in 0.4.33. It counts the pairs that are started, and those of each row."""

    def __init__(self, factors, is_one_run=False, **options):
        def cost(spec, row):
            self.pairs[row] += 0.5
            return 0.01 * (factors[row] if Version(spec.jax.version) >= Version("0.4.33") else 1)

        super().__init__(simulation.Machine(0), cost, Options(watch=0, **options), len(factors))
        self.pairs, self.started, self._is_one_run = Counter(), 0, is_one_run

    def _after_round(self):
        self.started += 1

    def survey(self, *args, **options):
        found = super().survey(*args, **options)
        if self._is_one_run:
            found.listing.cases = [replace(case, group="run", one_run=True) for case in found.listing.cases]
        return found


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_rows_of_one_run_share_the_pairs_of_a_search_and_each_step_is_told_at_once(own_folder):
    together, apart, told = Counted([2, 3, 4], is_one_run=True), Counted([2, 3, 4]), []
    found = bisect(
        together, "0.4.26", "0.4.38", on_step=lambda step: told.append((step.name, together.started))
    )
    assert [(step.before, step.after) for step in found.steps] == [("0.4.31", "0.4.33")] * 3
    assert [name for name, _ in told] == ["simulated2", "simulated1", "simulated"]
    assert told[0][1] < together.started
    bisect(apart, "0.4.26", "0.4.38")
    assert together.started < 0.6 * apart.started


def test_an_undecided_range_is_printed_below_the_step_that_was_found(own_folder, monkeypatch):
    ask = Inquiry._ask

    def fail_after_the_step(self, base, head, attempt):
        if (base.label, head.label) == ("0.4.33", "0.4.34"):
            return Answer(Result("simulated", "failed", ""))
        return ask(self, base, head, attempt)

    monkeypatch.setattr(Inquiry, "_ask", fail_after_the_step)
    found, console = bisect(Counted([3]), "0.4.31", "0.4.34"), Console(record=True, width=200)
    bisect_command._print(console, found, scan=False)
    *_, step, undecided = console.export_text().splitlines()
    assert step.startswith("  0.4.31 -> 0.4.33: slower")
    assert undecided == "  undecided: 0.4.33 -> 0.4.34 may hold a change"
    assert replace(found.undecided[0], kind="failure").verdict == "failed"


@pytest.mark.parametrize("verdict", ["same", "skipped", "failed"])
def test_the_ends_are_called_alike_only_if_every_row_is_the_same(own_folder, verdict):
    found, console = bisect(Counted([1]), "0.4.31", "0.4.33"), Console(record=True, width=200)
    found.ends.append(replace(found.ends[0], name="other", verdict=verdict))
    bisect_command._print(console, found, scan=False)
    assert ("do not differ" in console.export_text()) == (verdict == "same")


def test_a_second_opinion_on_the_ends_needs_the_evidence_of_all_the_rows(own_folder, monkeypatch):
    executor = Counted([30] + [1] * 19)
    run = executor.run

    def unsure_at_first(trial):
        report = run(trial)
        if len(trial.cases) == 1:
            return report
        first, *others = report.record.results
        results = (replace(first, verdict="unsure"), *others)
        return replace(report, record=replace(report.record, results=results))

    monkeypatch.setattr(executor, "run", unsure_at_first)
    (changed,) = (row for row in bisect(executor, "0.4.31", "0.4.33").ends if row.changed)
    assert changed.pairs >= Rule(1.1, rows=20).least_pairs > Rule(1.1).least_pairs


def test_rows_that_cannot_overtake_a_large_slowdown_get_few_pairs(own_folder):
    executor = Counted([1, 1, 30, 1])
    specs = tuple(SpecReader(executor.options).specs("0.4.31", "0.4.33"))
    _, change, _ = largest_change(executor, specs, executor.survey(specs))
    assert (change.name, change.verdict) == ("simulated2", "slower")
    assert max(executor.pairs[row] for row in (0, 1, 3)) <= 2 < executor.pairs[2]


@pytest.mark.parametrize(("factor", "lacks_an_answer"), [(66, True), (1, False)])
def test_a_large_estimate_that_time_left_open_is_no_answer(own_folder, tmp_path, factor, lacks_an_answer):
    executor = Counted([factor], time_limit=5 if lacks_an_answer else None)
    found = explain(executor, "0.4.31", "0.4.33", out=tmp_path)
    assert (found.result.changed, found.lacks_an_answer) == (False, lacks_an_answer)
    assert ("no confirmed change" in headline(found)) != lacks_an_answer
