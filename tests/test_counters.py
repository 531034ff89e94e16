"""How a loop's later passes are told apart without running them."""

import ast
import json
import pickle
from types import SimpleNamespace

import pytest

from jaxperf.probe.outline.counters import Counters, bound_of
from jaxperf.probe.outline.overhearing import OverheardNumber
from jaxperf.probe.outline.schedule import Schedule


def loop_of(source):
    return ast.parse(source).body[0]


@pytest.mark.parametrize(
    ("test", "noted"),
    [
        (lambda step: step % 50 == 0, {"(step % 50) == 0"}),
        (lambda step: not (1 + step) % 50, {"((step + 1) % 50) == 0"}),
        (lambda step: step > 3 and (step - 3) % 50 != 49, {"((step - 3) % 50) == 49"}),
        (lambda step: step - 2 >= 100, set()),
        (lambda step: "abc"[step % 3], set()),
        (lambda step: (step % 2.5 == 0, step + 0.5, {7: 1}[step], json.dumps(step), f"{step:03}"), set()),
    ],
)
def test_an_overheard_counter_acts_as_its_number_and_notes_only_periodic_tests(test, noted):
    tests = set()
    assert test(OverheardNumber(7, "step", tests)) == test(7)
    assert tests == noted


def test_an_overheard_counter_is_saved_as_a_plain_number():
    assert type(pickle.loads(pickle.dumps(OverheardNumber(7, "step", set())))) is int


def test_an_overheard_test_sorts_the_passes_of_a_counter_that_is_an_attribute():
    loop = loop_of("while run.step < run.last:\n    run.step += 1\n    run.hooks()")
    counters, run = Counters.of(loop), SimpleNamespace(step=10, last=1000)
    assert (set(counters.strides), bound_of(loop)) == ({"run.step"}, "run.step, run.last, 1, False")
    schedule = Schedule.of(counters.with_tests(["((run.step + 1) % 300) == 0"]), {"run": run}, 10, 1000)
    assert [(list(numbers), count) for numbers, count, _ in schedule.kinds(range(100))] == [
        ([299, 599, 899], 3)
    ]
    assert (schedule.counters_in(299), run.step) == ({"run.step": 299}, 10)


@pytest.mark.parametrize(
    "source",
    [
        "for item in items:\n    item.uses += 1",
        "while True:\n    item = pick()\n    item.uses += 1",
        "while True:\n    run.step += 1\n    run.step = 0",
    ],
)
def test_an_attribute_is_no_counter_if_it_or_its_owner_is_replaced(source):
    assert not Counters.of(loop_of(source)).strides


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("while True:\n    step += 1\n    if step >= last: break", 99),
        ("while True:\n    if step == last: return\n    step += 1", 100),
        ("for step, batch in enumerate(data):\n    if step > last:\n        save()\n        break", 101),
        ("for step in itertools.count(0, 2):\n    if step >= last: break", 55),
        ("for step, batch in zip(range(500), data):\n    if step >= last: break", 100),
        ("for step in count():\n    if step >= 10**9: break", None),
        ("for step in count():\n    if step >= last: break\n    if loss(step) < 1: break", None),
        ("while error > 0.1:\n    step += 1\n    if step >= last: break", None),
        ("while True:\n    step += 1\n    last = last + 1\n    if step >= last: break", None),
    ],
)
def test_a_loop_is_counted_to_its_break_only_if_nothing_but_its_counter_ends_it(source, passes):
    counters = Counters.of(loop_of(source))
    schedule = Schedule.of(counters, {"step": 10, "last": 100}, 10, 0)
    assert schedule.passes_before(counters.exits or []) == passes


@pytest.mark.parametrize("test", ["step in saves", "step not in saves", "step in (300, 700)"])
def test_passes_are_sorted_by_a_list_of_steps(test):
    counters = Counters.of(loop_of(f"for step in range(1000):\n    if {test}: save()"))
    ((numbers, count, _),) = Schedule.of(counters, {"step": 10, "saves": {300, 700}}, 10, 1000).kinds(
        range(100)
    )
    assert (list(numbers), count) == ([300, 700], 2)


def test_a_counter_that_goes_on_through_the_epochs_is_sorted_over_all_of_them():
    source = """for batch in range(400):
        step += 1
        seen += 1
        if step % 1500 == 0 or batch == 399: save()"""
    counters = Counters.of(loop_of(source))
    first = Schedule.of(counters, {"batch": 10, "step": 10, "seen": 10}, 10, 400)
    second = Schedule.of(counters, {"batch": 2, "step": 13, "seen": 2}, 2, 400)
    carried = first.carried_into(second)
    assert carried == {"step"}
    later = first.through_later_runs(carried, 9, earlier=0)
    assert [list(kind.numbers) for kind in later.kinds(range(100))] == [[1499, 2999]]
    assert later.moves_to(1499) == {"step": 1499}
    assert [list(kind.numbers) for kind in second.without(carried).kinds(range(100))] == [[399]]


@pytest.mark.parametrize(
    ("test", "first_visits"),
    [
        ("step % 100 == 99", []),
        ("step % 2000 == 0", [2000]),
        ("step >= 980", [980]),
        ("step >= 50", []),
        ("step == 500", []),
    ],
)
def test_the_watch_stands_only_for_passes_that_it_meets_as_often_as_the_loop_will(test, first_visits):
    counters = Counters.of(loop_of(f"for step in range(60_000):\n    if {test}: evaluate()"))
    kinds = Schedule.of(counters, {"step": 200}, 200, 60_000).kinds(watched=range(10, 1010))
    assert [kind.numbers[0] for kind in kinds] == first_visits


def test_a_kind_weighs_what_the_timed_passes_hold_of_it():
    counters = Counters.of(loop_of("for step in range(61_000):\n    if step >= 750: evaluate()"))
    (kind,) = Schedule.of(counters, {"step": 1000}, 1000, 61_000).kinds(range(1000), timed=range(1000))
    assert (kind.total, kind.weight) == (60_000, 0.25)


def test_the_watch_of_a_counter_that_goes_on_lies_in_the_earlier_epochs():
    counters = Counters.of(
        loop_of("for batch in range(400):\n    step += 1\n    if step % 1500 == 0: save()")
    )
    fourth = Schedule.of(counters, {"batch": 10, "step": 1210}, 10, 400)
    later = fourth.through_later_runs({"step"}, 9, earlier=1200)
    assert [later.moves_to(kind.numbers[0]) for kind in later.kinds(range(1000))] == [{"step": 2999}]


@pytest.mark.parametrize(
    ("body", "visits"),
    [
        ("if state.step % every == 0: save()", [299, 599, 899]),
        ("if not int(state.step) % every: save()", [299, 599, 899]),
        ("step = epoch * 1000 + batch\n    if (step + 1) % every == 0: save()", [299, 599, 899]),
        ("if (epoch * 1000 + batch + 1) % every == 0: save()", [299, 599, 899]),
        ("every = pick()\n    if state.step % every == 0: save()", []),
        ("for layer in layers:\n        if state.step % every == 0: save()", []),
    ],
)
def test_a_number_that_is_no_counter_is_followed(body, visits):
    counters = Counters.of(loop_of(f"for batch in range(1000):\n    {body}"))
    schedule = Schedule.of(counters, {"batch": 12, "every": 300, "epoch": 1}, 12, 1000)
    kinds = schedule.following({name: {10: 11, 11: 12} for name in counters.followed}).kinds(range(100))
    assert [number for kind in kinds for number in kind.numbers] == visits


def test_a_test_that_the_first_passes_do_not_reach_is_worked_out_from_the_counter():
    counters = Counters.of(
        loop_of("for step in range(1000):\n    if step > 500 and (step - warm) % 300 == 0: save()")
    )
    schedule = Schedule.of(counters, {"step": 12, "warm": 500}, 12, 1000).following({})
    assert [800] in [list(kind.numbers) for kind in schedule.kinds(range(100))]


@pytest.mark.parametrize("values", [{}, {10: 11}, {10: 11, 11: 11}, {10: 11, 12: 13}])
def test_a_number_that_was_not_seen_to_rise_sorts_no_passes(values):
    counters = Counters.of(loop_of("for batch in data:\n    if state.step % 300 == 0: save()"))
    (name,) = counters.followed
    assert not Schedule.of(counters, {}, 12, 1000).following({name: values}).kinds(range(100))


@pytest.mark.parametrize(
    ("test", "setting_back", "sides", "period"),
    [
        ("step >= due", "due += 300", [(0, 0), (1, 300), (2, 300)], 300),
        ("since == 300", "since = 0", [(1, 300), (2, 300)], 300),
        ("is_main and tokens - last > 19_200", "last = tokens", [(64, 19_200), (128, 19_200)], 300),
        ("loss < best", "best = loss", [(0.9, 0.1), (0.5, 0.1)], None),
        ("failures > 5", "failures = 0", [(0, 5), (0, 5)], None),
        ("step >= due", "due *= 2", [], None),
        ("step >= due", "due = due * 2", [], None),
    ],
)
def test_a_test_that_its_block_sets_back_gets_a_period(test, setting_back, sides, period):
    counters = Counters.of(loop_of(f"for step in range(9999):\n    if {test}:\n        {setting_back}"))
    for countdown in counters.countdowns.values():
        for left, right in sides:
            countdown.note(left, right, is_due=left == right, age=0.0)
    assert list(counters.periods(0.001).values()) == [period] * bool(sides)


@pytest.mark.parametrize("compiling", [0.0, 4.0])
def test_the_period_of_a_clock_does_not_depend_on_the_first_pass(compiling):
    counters = Counters.of(loop_of("for step in steps:\n    if now() - last > 10:\n        last = now()"))
    (countdown,) = counters.countdowns.values()
    for age in (compiling + 0.5, compiling + 1.0):
        countdown.note(age, 10, is_due=False, age=age)
    assert countdown.find_period(seconds_of_a_pass=0.5) == 20
