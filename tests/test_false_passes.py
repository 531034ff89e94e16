"""Ordinary programs that fool a timer, on real JAX. Each slowdown is planted, and far above the threshold."""

import textwrap

import pytest

JAX = "0.4.33"  # It dispatches asynchronously.
PLANTED = ("--head-env", "SLOW=1", "--threshold", 1.5, "--max-pairs", 8, "--watch", 0.4)
PRELUDE = """
import os, threading, time
SLOW = "SLOW" in os.environ
"""
WITH_JAX = """
import jax, jax.numpy as jnp
work = jax.jit(lambda x: jax.lax.fori_loop(0, 40 if SLOW else 2, lambda i, x: jnp.tanh(x @ x), x))
"""


@pytest.fixture
def planted(workspace):
    def compare(source, *words, code=1):
        workspace.write("p.py", PRELUDE + (WITH_JAX if "jnp" in source else "") + textwrap.dedent(source))
        rows = workspace.results(JAX, JAX, "--suite", "p.py", *PLANTED, *words, code=code)
        return {name.removeprefix("p."): row for name, row in rows.items()}

    return compare


def test_costs_that_few_calls_pay_or_that_return_before_they_are_paid(planted):
    rows = planted("""
        import gc, itertools
        from concurrent.futures import ThreadPoolExecutor
        x, calls, kept, pool = jnp.ones((200, 200)) / 200, itertools.count(1), [], ThreadPoolExecutor(1)

        def time_stalls():
            time.sleep(0.1 if SLOW and next(calls) % 10 == 0 else 0.002)

        class Collected:
            def setup(self):
                gc.callbacks[:] = [lambda *_: time.sleep(0.03)] * SLOW
            def teardown(self):
                gc.callbacks.clear()
            def time_garbage(self):
                time.sleep(0.001)
                for _ in range(40):
                    (cycle := []).append(cycle)

        def time_never_blocks():
            work(x)

        def time_hands_to_a_pool():
            pool.submit(time.sleep, 0.03 if SLOW else 0.003)

        def time_leaks():
            kept.append(b"x" * 1_000_000 * SLOW)
            time.sleep(0.003)
    """)
    for name in ("time_stalls", "Collected.time_garbage"):
        assert (rows[name]["verdict"], rows[name]["basis"]) == ("slower", "mean")
    assert "head: one call in " in " ".join(rows["time_stalls"]["notes"])
    for name in ("time_never_blocks", "time_hands_to_a_pool", "time_leaks.memory_growth"):
        assert rows[name]["verdict"] == "slower"
    assert rows["time_leaks.memory_growth"]["head"] == pytest.approx(1e6, rel=0.2)


def test_work_that_is_returned_inside_a_callable_object_counts(planted):
    source = """
        setup = lambda: jnp.ones((200, 200)) / 200
        def run(x):
            weights = work(x)
            return lambda inputs: inputs @ weights
    """
    assert planted(source, "-b", "steady")["steady_call"]["verdict"] == "slower"


@pytest.mark.parametrize(
    "source",
    [
        "def main():\n    dropped = work(jnp.ones((900, 900)) / 900)\nmain()",
        pytest.param(
            "threading.Thread(target=time.sleep, args=[0.1 + SLOW]).start()", marks=pytest.mark.thorough
        ),
    ],
    ids=["in a local variable", "in a thread"],
)
def test_work_that_a_script_leaves_running_counts(planted, source):
    assert planted(source, "-b", "remaining")["remaining"]["verdict"] == "slower"


@pytest.mark.thorough
def test_a_small_part_of_a_script_is_no_regression_but_its_memory_is(planted, workspace):
    workspace.write("pause.py", "import time\ntime.sleep(0.5)")
    rows = planted("import pause\ntime.sleep(0.01 + 0.02 * SLOW)", "-b", "remaining", code=0)
    assert rows["remaining"]["verdict"] == "same"
    assert "too little to count" in rows["remaining"]["notes"][0]
    assert planted("kept = b'x' * (400_000_000 * SLOW)", "-b", "memory")["peak_memory"]["verdict"] == "slower"


def test_a_call_that_never_ends_is_slower(planted):
    rows = planted("def run(): time.sleep(600 * SLOW)", "-b", "call", "--timeout", 6, code=None)
    assert [rows["first_call"][key] for key in ("verdict", "basis", "head")] == ["slower", "bound", 6]
    assert rows["steady_call"]["verdict"] == "failed", "the first call's time says nothing of later calls"


def test_no_row_of_an_asv_suite_hides_a_change(planted):
    source = """
        def track_loss(): return float("nan") if SLOW else 0.25
        def track_steps(): return float("inf") if SLOW else 2

        def track_rate(): return 500 if SLOW else 2000
        track_rate.unit = "samples/s"
        def track_accuracy(): return 0.9 if SLOW else 0.3
        track_accuracy.higher_is_better = True

        def track_op(op): return 4 if SLOW and op is jnp.sort else 1
        track_op.params = [jax.nn.sigmoid, jnp.sort, jax.jit(lambda x: x), jax.jit(lambda x: -x)]

        class Gone:
            def setup(self):
                if SLOW:
                    raise NotImplementedError
            def track_gone(self): return 1

        class Diverges:
            def time_step(self):
                self.state = jnp.ones(3) / (not SLOW)
    """
    rows = planted(source)
    verdicts = {name: row["verdict"] for name, row in rows.items()}
    assert verdicts == {
        "track_loss": "failed",
        "track_steps": "failed",
        "Diverges.time_step": "failed",
        "track_rate": "slower",
        "track_accuracy": "faster",
        "track_op(<PjitFunction of <function sigmoid>>)": "same",
        "track_op(<PjitFunction of <function sort>>)": "slower",
        "track_op(<PjitFunction of <function <lambda>>>)": "same",
        "track_op(<PjitFunction of <function <lambda>>> (1))": "same",
        "Gone.track_gone": "skipped",
    }
    assert (rows["track_rate"]["ratio"], rows["track_rate"]["notes"]) == (
        pytest.approx(0.25),
        ["higher is better"],
    )
    assert rows["Gone.track_gone"]["lost"]


@pytest.mark.parametrize(
    ("source", "row"),
    [
        ("def run(): return jnp.ones(3) / (not SLOW)", "first_call"),
        ("print(jnp.log(1.0 - 2 * SLOW))", "remaining"),
    ],
)
def test_a_result_that_turns_to_nan_fails(planted, source, row):
    assert "inf or nan" in " ".join(planted(source, "-b", row, code=2)[row]["notes"])


@pytest.mark.thorough
def test_explain_leaves_out_what_the_benchmark_does_not_time(workspace):
    source = """
        import time, jax
        NEW = jax.__version__ == "0.4.10"
        setup = jax.jit(lambda: time.sleep(0.5 * NEW) or jax.numpy.ones(8))
        def run(x):
            time.sleep(0.2 if NEW else 0.01)
    """
    workspace.write("p.py", source)
    found = workspace.json("explain", "0.4.9", "0.4.10", "--suite", "p.py", "-b", "first", "--max-pairs", 6)
    assert found["phase"] == "execute"
