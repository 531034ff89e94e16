"""One pair of processes serves a script's whole run and its jitted functions, and must change no answer."""

import textwrap
from statistics import median

import pytest

from jaxperf.measure.local_executor import LocalExecutor
from jaxperf.measure.sampling import CaseInRound
from jaxperf.measure.stopping import FixedRounds
from jaxperf.measure.trial import Trial
from jaxperf.options import Options
from jaxperf.targets.reader import SpecReader

JAX = "0.4.33"  # It dispatches asynchronously.
PLANTED = ("--head-env", "SLOW=1", "--threshold", 1.5, "--max-pairs", 8, "--watch", 0.1)
PRELUDE = """
import os, time
import jax, jax.numpy as jnp, numpy as np
SLOW = "SLOW" in os.environ
def log(*words):
    if "JAXPERF_REHEARSAL" not in os.environ:
        with open({log!r}, "a") as stream:
            print(*words, file=stream)
def work(x, passes):
    return jax.lax.fori_loop(0, passes, lambda i, x: jnp.tanh(x @ x), x)
"""


@pytest.fixture
def planted(workspace, elsewhere):
    def compare(source, rows, code=1):
        (log := elsewhere / "log").touch()
        workspace.write("p.py", PRELUDE.format(log=str(log)) + textwrap.dedent(source))
        found = workspace.results(JAX, JAX, "--suite", "p.py", *PLANTED, "-b", rows, code=code)
        lines = [line.split() for line in log.read_text().splitlines()]
        return {name.removeprefix("p."): row for name, row in found.items()}, lines

    return compare


@pytest.fixture
def one_round(workspace, elsewhere, monkeypatch):
    def measure(source, rows="total|jit"):
        workspace.write("p.py", PRELUDE.format(log=str(elsewhere / "log")) + textwrap.dedent(source))
        monkeypatch.chdir(workspace.path)
        # A busy machine can hold the run up, after which the function gets processes of its own.
        monkeypatch.setattr(CaseInRound, "was_held_up", False)
        options = Options(suite="p.py", bench=[rows], writable=[str(elsewhere)])
        executor = LocalExecutor(options)
        with executor.command("test"):
            specs = SpecReader(options).specs(JAX)
            cases = executor.survey(specs).listing.cases
            return executor.run(Trial(tuple(specs), tuple(cases), FixedRounds(1))).record.rounds

    return measure


def test_a_function_is_timed_in_the_process_of_the_whole_run(one_round, elsewhere):
    source = """
        log("started")
        @jax.jit
        def solve(x):
            time.sleep(0.3)
            return work(x, 300)
        for x in (np.eye(60), np.eye(60) / 2):
            solve(x).block_until_ready()
    """
    rounds = one_round(source)
    total, first, later = (
        rounds[f"p.{name}"][0][0].samples[0] for name in ("total", "jit_first_call(solve)", "jit(solve)")
    )
    assert 0 < later < 0.3 < first < total
    assert (elsewhere / "log").read_text().split() == ["started"]


def test_a_call_that_donates_a_small_array_is_timed_in_the_process_of_the_whole_run(one_round, elsewhere):
    source = """
        log("started")
        solve = jax.jit(lambda x, key: work(x, 3000), donate_argnums=0)
        x = solve(jnp.eye(60), jax.random.key(0)).block_until_ready()
        print(solve(x, jax.random.key(1)).sum(), x.is_deleted())
    """
    assert one_round(source, "total|jit\\(")["p.jit(solve)"][0][0].samples[0] > 0.001
    assert (elsewhere / "log").read_text().split() == ["started"]


def test_a_long_call_is_timed_in_place(one_round, elsewhere):
    source = """
        def wait(x):
            log("called")
            time.sleep(0.5)
            return x
        @jax.jit
        def solve(x):
            return jax.pure_callback(wait, x, x)
        print(solve(np.ones(3, "float32")))
    """
    rounds = one_round(source)
    total, call = (rounds[f"p.{name}"][0][0] for name in ("total", "jit(solve)"))
    assert 0.5 < call.samples[0] < total.samples[0] and not call.once
    assert (elsewhere / "log").read_text().split() == ["called"]


def test_long_passes_are_timed_in_place(one_round, elsewhere):
    source = """
        log("started")
        for seed in range(3):
            time.sleep(0.3)
            print(jnp.ones(3).sum())
    """
    rounds = one_round(source, "total|step")
    total, step = (rounds[f"p.{name}"][0][0] for name in ("total", "step"))
    assert 0.3 < step.samples[0] < total.samples[0] / 3 and not step.once
    assert (elsewhere / "log").read_text().split() == ["started"]


def test_passes_that_leave_their_work_running_get_a_process_of_their_own(one_round, elsewhere):
    source = """
        log("started")
        solve = jax.jit(lambda x: work(x, 400))
        x = jnp.eye(400)
        for seed in range(3):
            x = solve(x)
    """
    rounds = one_round(source, "total|step|jit\\(")
    step, call = (rounds[f"p.{name}"][0][0].samples[0] for name in ("step", "jit(solve)"))
    assert step > call / 3
    assert (elsewhere / "log").read_text().split().count("started") > 1


@pytest.mark.thorough
def test_a_jitted_function_can_be_sent_to_another_process(workspace):
    workspace.write(
        "p.py", "import cloudpickle, jax\ncloudpickle.loads(cloudpickle.dumps(jax.jit(abs)))(1.0)\n"
    )
    found = workspace.results(JAX, JAX, "--suite", "p.py", "--with", "cloudpickle", "-b", "peak")
    assert found["p.peak_memory"]["verdict"] == "same"


@pytest.mark.thorough
def test_a_call_under_a_setting_is_timed_under_that_setting(planted):
    source = """
        solve = jax.jit(lambda x: work(x, 200 if SLOW and jax.config.jax_enable_x64 else 20))
        with jax.experimental.enable_x64():
            for x in (np.eye(100), np.eye(100) / 2):
                solve(x).block_until_ready()
    """
    rows, _ = planted(source, r"total|jit\(")
    assert rows["jit(solve)"]["verdict"] == "slower"


@pytest.mark.thorough
def test_timing_a_first_call_does_not_hide_that_the_host_no_longer_works_meanwhile(planted):
    source = """
        @jax.jit
        def solve(x):
            time.sleep(0.25)
            return jax.pure_callback(lambda x: time.sleep(1) or x, x, work(x, 2))
        result = solve(np.eye(200, dtype="float32"))
        if SLOW:
            result.block_until_ready()
        time.sleep(1)
    """
    rows, _ = planted(source, "remaining|first_call")
    assert (rows["remaining"]["verdict"], rows["jit_first_call(solve)"]["verdict"]) == ("slower", "same")


@pytest.mark.parametrize(("row", "last_line"), [("compilation", "run()"), ("first_call", "")])
def test_the_sides_take_turns_within_a_compilation_and_the_wait_is_not_counted(planted, row, last_line):
    source = f"""
        def chain(x):
            for number in range(40):
                x = jnp.cumsum(jnp.sin(x + number + SLOW))
            return x
        def run():
            lowered, began = jax.jit(chain).lower(np.ones(9)), time.monotonic()
            lowered.compile()
            log(time.monotonic() - began)
        {last_line}
    """
    rows, lines = planted(source, row, code=None)
    with_the_waits = median(float(seconds) for (seconds,) in lines)
    assert 0.3 * with_the_waits < rows[row]["head"] < 0.85 * with_the_waits


@pytest.mark.thorough
def test_a_script_that_compiles_in_a_fork_is_not_charged_with_the_other_sides_turns(planted):
    source = """
        import multiprocessing
        def chain(x):
            for number in range(80):
                x = jnp.cumsum(jnp.sin(x + number + SLOW))
            return x
        def main():
            jax.jit(chain).lower(np.ones(9)).compile()
        if SLOW:
            (child := multiprocessing.get_context("fork").Process(target=main)).start()
            child.join()
        else:
            main()
    """
    rows, _ = planted(source, "total", code=None)
    assert rows["total"]["ratio"] < 1.3


def test_the_work_of_a_busy_thread_counts_in_a_first_call(planted):
    source = """
        import threading
        jnp.ones(1)  # JAX starts its own threads.
        def count():
            began = time.thread_time()
            while time.thread_time() < began + 0.2:
                pass
        def run():
            began = time.monotonic()
            (thread := threading.Thread(target=count)).start()
            count()
            thread.join()
            log(time.monotonic() - began)
    """
    rows, lines = planted(source, "first_call", code=None)
    shortest = min(float(seconds) for (seconds,) in lines)
    assert min(rows["first_call"]["base"], rows["first_call"]["head"]) > 0.8 * shortest
