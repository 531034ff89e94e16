"""A program that is stopped in its loop is judged whole, or the answer says what was left out."""

import pytest
from conftest import REPOSITORY

from jaxperf.measure.compare import _weighed_against_whole_runs
from jaxperf.records.model import BenchmarkInfo, Result
from jaxperf.suites.case import Case

PLANTED = ("0.4.33", "0.4.33", "--head-env", "SLOW=1", "--suite", "a.py", "--threshold", 1.5)
PRELUDE = "import os, time\nSLOW = 'SLOW' in os.environ\n"
TRAINER = """
    import flax.linen as nn, jax, jax.numpy as jnp, optax
    from flax.training.train_state import TrainState

    model, x = nn.Dense(4), jnp.ones((8, 4))
    state = TrainState.create(apply_fn=model.apply, params=model.init(jax.random.key(0), x), tx=optax.sgd(0.01))

    @jax.jit
    def train_step(state, x):
        return state.apply_gradients(grads=jax.grad(lambda p: jnp.mean(state.apply_fn(p, x) ** 2))(state.params))

    for epoch in range(100):
        for batch in range(20_000):
            state = train_step(state, x)
            time.sleep(0.002 if SLOW else 0)
        open("checkpoint", "w").write(str(epoch))
"""


@pytest.fixture
def compared(workspace):
    def compare(source, *words, code, sides=PLANTED):
        workspace.write("a.py", PRELUDE + workspace.write("a.py", source).read_text())
        found = workspace.json("compare", *sides, *words, code=code)
        return {row["name"][2:]: row for row in found["results"]}, found["not_measured"]

    return compare


def test_the_readmes_first_command_finds_the_slower_step_and_no_change_in_memory(workspace):
    assert "jaxperf compare 0.4.31 0.4.33 --suite examples/train.py" in (REPOSITORY / "README.md").read_text()
    workspace.write("examples/train.py", (REPOSITORY / "examples/train.py").read_bytes())
    done = workspace.run("compare", "0.4.31", "0.4.33", "--suite", "examples/train.py", code=1)
    verdicts = {line.split()[-1]: line.split()[0] for line in done.stdout.splitlines() if "  train." in line}
    assert list(verdicts)[:3] == ["train.step", "train.total", "train.peak_memory"]
    assert list(verdicts.values())[:3] == ["slower", "slower", "same"]
    assert "of its 1,000,000 passes" in done.stdout
    assert done.stderr.index("A first estimate") < done.stderr.index("train.step: slower")


def test_a_flax_trainer_is_stopped_on_a_recent_jax_and_its_programs_are_compiled_once(compared, workspace):
    sides = ("0.10.2", "0.10.2", *PLANTED[2:], "--with", "flax", "--with", "optax")
    rows, not_measured = compared(TRAINER, "-b", "step$|total", code=1, sides=sides)
    assert (rows["step"]["verdict"], rows["step"]["outputs_differ"]) == ("slower", False)
    assert (rows["total"]["verdict"], rows["total"]["basis"]) == ("slower", "projected")
    assert rows["total"]["head"] > 2_000_000 * 0.002
    assert "compiled once" in " ".join(rows["first_step"]["notes"])
    assert "of its 2,000,000 passes" in not_measured[0]["why"]
    assert not (workspace.path / "checkpoint").exists()


def test_each_epochs_evaluation_and_what_follows_the_loop_are_timed(compared):
    source = """
        for epoch in range(50):
            for step in range(20_000):
                time.sleep(0.0002)
            time.sleep(0.06 if SLOW else 0.01)
        time.sleep(0.1)
    """
    rows, _ = compared(source, "-b", "after_loop", code=0)
    assert "too little to count" in rows["after_loop"]["notes"][0]
    assert rows["after_loop"]["base"] == pytest.approx(0.6, rel=0.5)
    assert rows["after_loop"]["head"] == pytest.approx(3.1, rel=0.5)


def test_a_crash_after_the_loop_fails(compared):
    rows, _ = compared("for step in range(10**6): time.sleep(0.0002)\nassert not SLOW", "-b", "after", code=2)
    assert rows["after_loop"]["verdict"] == "failed"


def test_a_check_that_only_a_whole_run_passes_is_no_failure_and_is_not_called_measured(compared):
    source = "n = 0\nfor step in range(10**6):\n    time.sleep(0.0002)\n    n = n + 1\nassert n == 10**6"
    rows, not_measured = compared(source, "-b", "after|a.step", "--strict", code=1)
    assert [rows[name]["verdict"] for name in ("step", "after_loop")] == ["same", "skipped"]
    assert "what follows the loop" in not_measured[-1]["why"]


def test_more_passes_make_a_slower_run(compared):
    source = "for step in range(4_000_000 if SLOW else 1_000_000): time.sleep(0.0002)"
    rows, _ = compared(source, "-b", "total|a.step", code=1)
    assert (rows["step"]["verdict"], rows["total"]["ratio"]) == ("same", pytest.approx(4, rel=0.3))


def test_a_slower_step_does_not_fail_a_faster_run(compared):
    source = "for step in range(200_000 if SLOW else 4_000_000): time.sleep(0.001 if SLOW else 0.0002)"
    rows, _ = compared(source, "-b", "total|a.step", code=0)
    assert [rows[name]["verdict"] for name in ("step", "total")] == ["slower", "faster"]
    assert rows["step"]["outweighed"]


@pytest.mark.parametrize(
    ("calls", "step", "verdict", "is_outweighed"),
    [
        (100, 1.0, "same", True),
        (100, 1.0, "unsure", False),
        (100, 3.0, "same", False),
        (10, 1.0, "same", False),
    ],
)
def test_a_slower_call_is_cleared_only_by_a_step_that_consists_of_it(calls, step, verdict, is_outweighed):
    cases = [
        Case(BenchmarkInfo("step", "seconds", "1"), kind="step", repeats=100),
        Case(BenchmarkInfo("call", "seconds", "1"), kind="jitted", repeats=calls, watched_by="step"),
    ]
    results = [Result("step", verdict, "seconds", base=step), Result("call", "slower", "seconds", base=1.05)]
    assert _weighed_against_whole_runs(results, cases)[1].outweighed == is_outweighed


def test_passes_of_a_later_kind_are_reached_by_moving_the_counter(compared):
    source = "for step in range(10**6): time.sleep(0.002 if SLOW and step >= 20_000 else 0.0002)"
    rows, _ = compared(source, "-b", "total", code=1)
    assert rows["total"]["ratio"] > 2.5


def test_rare_work_is_found_where_a_method_tests_a_counter_that_is_an_attribute(compared):
    source = """
        class Trainer:
            steps, last = 0, 200_000
            def maybe_evaluate(self):
                if self.steps % 4000 == 0:
                    time.sleep(1.5 if SLOW else 0)
            def fit(self):
                while self.steps < self.last:
                    time.sleep(0.0002)
                    self.steps += 1
                    self.maybe_evaluate()
                assert type(self.steps) is int
        Trainer().fit()
    """
    rows, _ = compared(source, "-b", "total", "--watch", 0.1, code=1)
    assert rows["total"]["head"] - rows["total"]["base"] == pytest.approx(50 * 1.5, rel=0.4)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("header", "last_line"),
    [
        ("zip(range(200_000), data)", "pass"),
        ("enumerate(itertools.islice(data, 200_000))", "pass"),
        ("enumerate(data)", "if step >= 200_000: break"),
    ],
)
def test_a_loop_over_endless_data_is_counted_to_its_bound(compared, header, last_line):
    source = f"""
        import itertools, jax.numpy as jnp
        data = itertools.repeat(1)
        for step, batch in {header}:
            time.sleep(1.5 if SLOW and step % 4000 == 3999 else 0.0002)
            jnp.ones(3)
            {last_line}
    """
    rows, not_measured = compared(source, "-b", "total", "--watch", 0.1, code=1)
    assert rows["total"]["head"] - rows["total"]["base"] == pytest.approx(50 * 1.5, rel=0.4)
    assert "of its 200,000 passes" in not_measured[0]["why"]


@pytest.mark.parametrize(
    ("in_a_pass", "in_an_epoch"),
    [("step, 4000", "1, 2"), pytest.param("1, 2", "epoch + 1, 10", marks=pytest.mark.thorough)],
)
def test_rare_work_is_counted_through_all_the_epochs(compared, in_a_pass, in_an_epoch):
    source = f"""
        def maybe_evaluate(count, every):
            if count % every == 0:
                time.sleep(1.5 if SLOW else 0)
        step = 0
        for epoch in range(500):
            for batch in range(400):
                time.sleep(0.0002)
                step += 1
                maybe_evaluate({in_a_pass})
            maybe_evaluate({in_an_epoch})
    """
    rows, _ = compared(source, "-b", "total", "--watch", 0.1, code=1)
    assert rows["total"]["head"] - rows["total"]["base"] == pytest.approx(50 * 1.5, rel=0.4)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("test", "seconds", "lost"), [("step % 2000 == 0", 1.2, 30 * 1.2), ("step >= 600", 0.002, 59_400 * 0.002)]
)
def test_work_that_the_watch_meets_too_seldom_is_counted_once(compared, test, seconds, lost):
    source = f"""
        import jax.numpy as jnp
        for step in range(60_000):
            jnp.ones(3)
            time.sleep(0.001)
            if {test}:
                time.sleep({seconds} if SLOW else 0)
    """
    rows, _ = compared(source, "-b", "total", "--threshold", 1.2, code=1)
    assert rows["total"]["head"] - rows["total"]["base"] == pytest.approx(lost, rel=0.25)


@pytest.mark.thorough
@pytest.mark.parametrize("number", ["state['step']", "(epoch * 400 + batch + 1)"])
def test_rare_work_is_found_by_a_step_that_is_no_counter(compared, number):
    source = f"""
        import jax, jax.numpy as jnp
        train = jax.jit(lambda state: {{"step": state["step"] + 1}}, donate_argnums=0)
        state = {{"step": jnp.int32(0)}}
        for epoch in range(500):
            for batch in range(400):
                time.sleep(0.0002)
                state = train(state)
                if {number} % 8000 == 0:
                    time.sleep(3 if SLOW else 0)
    """
    rows, _ = compared(source, "-b", "total", "--watch", 0.1, "--threshold", 1.2, code=1)
    assert rows["total"]["head"] - rows["total"]["base"] == pytest.approx(25 * 3, rel=0.4)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("test", "setting_back"),
    [("step >= due", "due += 4000"), ("time.time() - last > 4.5", "last = time.time()")],
)
def test_rare_work_is_found_by_a_countdown(compared, test, setting_back):
    source = f"""
        import jax.numpy as jnp
        step, due, last = 0, 4000, time.time()
        for epoch in range(200):
            for batch in range(400):
                jnp.ones(3)
                time.sleep(0.001)
                step += 1
                if {test}:
                    time.sleep(2 if SLOW else 0)
                    {setting_back}
    """
    rows, _ = compared(source, "-b", "total", "--watch", 0.1, "--threshold", 1.2, code=1)
    assert rows["total"]["head"] - rows["total"]["base"] == pytest.approx(20 * 2, rel=0.4)


@pytest.mark.thorough
def test_results_are_compared_after_the_last_pass(compared):
    source = """
        import jax.numpy as jnp
        w = jnp.ones(3)
        for step in range(10**6):
            w = w + (2 if SLOW and step else 1)
            time.sleep(0.0002)
    """
    rows, _ = compared(source, "-b", "a.step", "--strict", code=1)
    assert rows["step"]["outputs_differ"]


@pytest.mark.thorough
def test_a_loaders_backlog_is_not_timed_as_its_speed(compared):
    source = """
        import queue, threading
        ready = queue.Queue()
        def load():
            while True:
                ready.put(time.sleep(0.003 if SLOW else 0.001))
        threading.Thread(target=load, daemon=True).start()
        time.sleep(0.5)
        for step in range(100_000):
            ready.get()
    """
    rows, _ = compared(source, "-b", "a.step", code=1)
    assert rows["step"]["base"] > 0.0005


@pytest.mark.thorough
@pytest.mark.parametrize(("every", "code"), [(1, 1), (100, 0)])
def test_a_helper_counts_for_the_step_only_if_it_falls_behind(compared, every, code):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            for step in range(200_000):
                time.sleep(0.001)
                if step % {every} == 0:
                    for part in range(3):
                        pool.submit(time.sleep, 0.002 if SLOW else 0)
    """
    rows, _ = compared(source, "-b", "a.step|total", code=code)
    assert [rows[name]["verdict"] for name in ("step", "total")] == 2 * ["slower" if code else "same"]


def test_closures_of_one_factory_get_a_row_each_and_a_held_generator_is_not_drained(workspace):
    source = """
        import functools, jax, jax.numpy as jnp
        class Data:
            items = None
        def make():
            return jax.jit(lambda data, w: jnp.sort(w), static_argnums=0)
        first, second, data = make(), make(), Data()
        data.items = (jnp.ones(9000) for _ in range(50))
        for _ in range(50):
            second(data, first(data, next(data.items)))
    """
    workspace.write("a.py", source)
    names = [row["name"] for row in workspace.json("compare", *PLANTED, "--list")["benchmarks"]]
    assert {"a.step", "a.jit(lambda)", "a.jit(lambda #2)"} <= set(names)


def test_a_crash_ends_the_command_without_waiting_for_the_other_side(compared):
    rows, _ = compared("assert not SLOW\ntime.sleep(3000)", code=2)
    assert {row["verdict"] for row in rows.values()} == {"failed"}


def test_a_file_that_b_excludes_is_not_run(workspace, elsewhere):
    workspace.write("suite/quick.py", "def run(): pass")
    mark = f"import timeit\nopen({str(elsewhere / 'ran')!r}, 'w')\ntimeit.timeit('1')"
    workspace.write("suite/slow.py", mark)
    listed = workspace.json("compare", *PLANTED[:2], "--suite", "suite", "-b", "quick", "--list")[
        "benchmarks"
    ]
    assert len(listed) == 3 and not (elsewhere / "ran").exists()


def test_a_gate_reaches_a_changed_line_that_runs_late_and_names_one_that_it_cannot_reach(workspace):
    source = """
        import time
        for step in range(1, 1_000_001):
            time.sleep(0.0002)
            if step % 20_000 == 0:
                import late
                late.work()
            if time.time() < 0:
                print("never")
    """
    workspace.git("init", "-b", "main")
    workspace.write("train.py", source)
    workspace.write("late.py", "def work(): pass")
    workspace.write("requirements.txt", "jax==0.4.33")
    workspace.git("add", ".")
    workspace.git("commit", "-m", "start")
    workspace.write("train.py", source.replace("never", "not ever"))
    workspace.write("late.py", "def work(): raise ValueError")
    found = workspace.json("gate", "--suite", "train.py", "-b", "after_loop", code=2)
    assert found["results"][0]["verdict"] == "failed"
    assert ("train.py", 9) in [(one["file"], one["line"]) for one in found["not_measured"]]
