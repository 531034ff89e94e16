"""Forks and reused programs save time, and must change no answer."""

import json
import os
from contextlib import closing

import psutil
import pytest

from jaxperf.measure.local_workers import WORKER, ProcessSide
from jaxperf.measure.parents import Parents
from jaxperf.measure.workers import Lineage, Workers
from jaxperf.probe.forms import form_named

LOG = """
import json, os, sys
def log(**facts):
    with open(os.path.join(os.path.dirname(__file__), "log"), "a") as stream:
        print(json.dumps(facts), file=stream)
"""
FORKED = "sys.modules['jaxperf.probe.forked'].Inheritance.taken is not None"
HARNESSED = """
import jax, jax.monitoring, numpy as np
from jaxperf.probe.harness import Timed
from jaxperf.workloads.workload import Workload
from jaxperf.workloads.workload import close_to
hits = []
jax.monitoring.register_event_listener(lambda event, **_: "cache_hits" in event and hits.append(event))
def run(x):
    hits.clear()
    result = jax.jit(lambda x: x * 3)(x)
    log(loaded=bool(hits))
    return 0 * x if hits and "BROKEN_CACHE" in os.environ else result
class Recompiles(Timed):
    def workload(self):
        return Workload(run, (np.ones(3),), close_to(np.full(3, 3)))
"""


def logged(workspace):
    return [json.loads(line) for line in (workspace.path / "log").read_text().splitlines()]


@pytest.fixture
def sample(workspace, python_of, monkeypatch):
    """One value of a row, from a worker of the given lineage."""
    monkeypatch.chdir(workspace.path)
    with closing(Parents(WORKER, kept=2)) as parents:
        unforkable = set()

        def take(form, row, lineage):
            target = python_of("0.4.31", form_named(form).tools(None))
            side = ProcessSide(target, workspace.path, parents, unforkable)
            with Workers([side], lineage) as workers:
                workers.ask([0], 60, {"do": "load", "address": {"form": form, "file": "p.py", "row": row}})
                return workers.ask([0], 60, {"do": "sample"})[0]

        yield take


def test_forks_of_one_round_share_a_parent_and_other_rounds_do_not(workspace, sample):
    workspace.write("p.py", f"{LOG}import jax\ndef run():\n    log(forked={FORKED}, seed=hash('a'))")
    for lineage in (Lineage("", 0), Lineage("", 0), Lineage("", 1), Lineage("again", 0)):
        sample("run", "first_call", lineage)
    seeds = [line["seed"] for line in logged(workspace) if line["forked"]]
    assert len(seeds) == 4 and seeds[0] == seeds[1] and len(set(seeds)) == 3


def test_idle_cores_start_the_next_rounds_parent(workspace, sample, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    grandparent = "open(f'/proc/{os.getppid()}/stat').read().split()[3]"
    workspace.write("p.py", f"{LOG}import jax\ndef run():\n    log(parent=int({grandparent}))")
    sample("run", "first_call", Lineage("", 0))
    waiting = {child.pid for child in psutil.Process().children()}
    for number in (1, 2):
        sample("run", "first_call", Lineage("", number))
    parents = [line["parent"] for line in logged(workspace)]
    assert [parent in waiting for parent in parents] == [True, True, False]
    assert len(set(parents)) == 3


def test_a_variable_that_is_set_before_the_import_takes_effect(workspace, sample):
    setting = "os.environ['JAX_ENABLE_X64'] = '1'\nfrom jax.numpy import ones"
    workspace.write("p.py", f"{LOG}{setting}\ndef run():\n    log(type=str(ones(1).dtype))")
    sample("run", "first_call", Lineage("", 0))
    assert logged(workspace) == [{"type": "float64"}]


def test_a_fork_takes_xla_flags_that_are_set_before_the_import(workspace, sample):
    setting = "os.environ['XLA_FLAGS'] = '--xla_force_host_platform_device_count=3'\nimport jax"
    workspace.write(
        "p.py", f"{LOG}{setting}\ndef run():\n    log(devices=jax.device_count(), forked={FORKED})"
    )
    sample("run", "first_call", Lineage("", 0))
    assert logged(workspace) == [{"devices": 3, "forked": True}]


def test_a_pytest_test_runs_in_a_fork(workspace, sample):
    workspace.write("p.py", f"{LOG}import jax\ndef test_it():\n    log(forked={FORKED})")
    sample("pytest", "test_it.first_call", Lineage("", 0))
    assert logged(workspace) == [{"forked": True}]


def test_a_script_whose_import_is_timed_gets_a_new_interpreter(workspace, sample):
    workspace.write("p.py", f"{LOG}import jax\nlog(forked={FORKED})")
    assert "turn" in sample("script", "import", Lineage("", 0))
    assert logged(workspace) == [{"forked": False}]


def test_a_fork_has_the_peak_memory_of_a_new_process(workspace, sample):
    workspace.write("p.py", "import jax.numpy as jnp\ndef run():\n    return jnp.ones(1000).sum()")
    forked, new = (
        sample("run", "peak_memory", lineage)["turn"]["value"] for lineage in (Lineage("", 0), None)
    )
    assert forked == pytest.approx(new, rel=0.04)


def test_a_fork_that_crashes_says_how(workspace, sample):
    workspace.write("p.py", "import jax, os\ndef run():\n    os.abort()")
    assert "killed by SIGABRT" in sample("run", "first_call", Lineage("", 0))["failed"]


@pytest.mark.parametrize(("variables", "loads"), [([], 3), (["--env", "BROKEN_CACHE=1"], 1)])
def test_only_set_up_loads_compiled_programs_and_none_after_a_wrong_one(workspace, variables, loads):
    workspace.write("b.py", LOG + HARNESSED)
    (point,) = workspace.json("run", "0.4.31", "--suite", "b.py", "--rounds", 3, "--in-place", *variables)[
        "points"
    ]
    assert point["status"] == "measured"
    assert [line["loaded"] for line in logged(workspace)].count(True) == loads


def test_an_option_that_reads_no_variable_reaches_jax(workspace):
    code = "import jax\ndef track_async():\n    return 1 + 99 * jax.config.values['jax_cpu_enable_async_dispatch']"
    workspace.write("b.py", code)
    option = "JAXPERF_OPTIONS=jax_cpu_enable_async_dispatch=false"
    (result,) = workspace.results("0.4.33", "0.4.33", "--suite", "b.py", "--head-env", option).values()
    assert (result["base"], result["head"]) == (100, 1)


def test_a_program_that_crashes_only_once_it_is_loaded_is_compiled_and_not_blamed(workspace):
    source = """
        import os, jax, jax.monitoring
        hits = []
        jax.monitoring.register_event_listener(lambda event, **_: "cache_hits" in event and hits.append(event))
        jax.jit(lambda x: x * 3)(1.0)
        if hits:
            os.abort()
    """
    workspace.write("a.py", source)
    (row,) = workspace.results("0.4.33", "0.4.33", "--suite", "a.py", "-b", "memory").values()
    assert (row["verdict"], row["notes"]) == ("same", [])


@pytest.mark.parametrize(
    ("argument", "factor", "is_wrong"), [(1, 1, False), (1, 2, True), (5, 1, False), (5, 2, True)]
)
def test_a_loaded_program_must_repeat_a_compiled_run_even_where_the_data_is_random(
    in_release, tmp_path, argument, factor, is_wrong
):
    code = f"""
        from pathlib import Path
        import jax, numpy as np
        from jaxperf.probe.timing import stored_programs
        from jaxperf.probe.timing.reuse import Reuse
        def process(argument, factor):
            known = dict.fromkeys(stored_programs.read(folder), 1.0)
            (programs := Reuse()).begin(folder, dict(in_set_up=known, in_timing=known))
            if not programs.load("key", lambda: (int, 0)):
                programs.store("key", int, int)
            (result,) = programs.run(int, [np.full(2, argument, 'int32')], lambda x: [factor * x])
            assert result[0] == factor * argument
            print(programs.loads, programs.is_spoiled)
        folder = Path({str(tmp_path)!r})
        process(1, 1), process({argument}, {factor})
        print(*(one.is_refuted for one in stored_programs.read(folder).values()))
    """
    assert in_release("0.4.33", code).split() == ["0", "False", "1", str(is_wrong), str(is_wrong)]


def test_the_check_of_a_loaded_program_raises_no_error_that_the_program_would_not_meet(workspace):
    # On 0.4.33 this sort fails in the background, and the slice of its result is printed all the same.
    workspace.write("a.py", "import jax.numpy as jnp\nprint(jnp.lexsort(jnp.eye(16, 500, dtype=int))[:5])")
    listed = workspace.run("compare", "0.4.33", "0.4.33", "--suite", "a.py", "--list")
    assert "it fails" not in listed.stderr
