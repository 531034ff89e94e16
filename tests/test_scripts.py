"""A plain script is as good as a benchmark: its step, its jitted functions, its crashes and its results."""

import psutil
import pytest
from conftest import PATCH, make_wheel

from jaxperf.suites.outline import outline_rows

PLANTED = ("0.4.33", "0.4.33", "--head-env", "SLOW=1")


def listed(workspace, *words, **options):
    found = workspace.json("compare", "0.4.33", "0.4.33", "--list", *words, **options)
    return [row["name"].partition(".")[2] for row in found["benchmarks"]]


@pytest.mark.thorough
def test_an_endless_trainer_is_stopped_with_its_children_and_its_slower_loader_is_caught(
    workspace, elsewhere
):
    workspace.write("app/__init__.py", "")
    loader = """
        import os, time
        def batches():
            while True:
                time.sleep(0.008 if "SLOW" in os.environ else 0.001)
                yield 1.0
    """
    workspace.write("app/data.py", loader)
    loop = f"""
        import subprocess
        from app import data
        def fit():
            open({str(elsewhere / "children")!r}, "a").write(f"{{subprocess.Popen(['sleep', '600']).pid}} ")
            loader = data.batches()
            for epoch in range(1000):
                for batch in range(1000):
                    for layer in range(3):
                        pass
                    next(loader)
    """
    workspace.write("app/loop.py", loop)
    workspace.write("train.py", "from app.loop import fit\nfit()")
    rows = workspace.results(*PLANTED, "--suite", "train.py", "--threshold", 2, code=1)
    assert rows.keys() == {
        f"train.{row}" for row in ("first_step", "peak_memory", "step", "after_loop", "total")
    }
    step = rows["train.step"]
    assert 3 < step["ratio"] < 9
    assert "app/loop.py:8" in step["notes"][0]
    children = list(map(int, (elsewhere / "children").read_text().split()))
    assert [
        pid for pid in children if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"
    ] == []


@pytest.mark.thorough
def test_a_loader_that_works_ahead_on_a_thread_gains_nothing_from_the_other_sides_turn(workspace):
    source = """
        import os, queue, threading, time
        ready = queue.Queue(64)
        def load():
            while True:
                end = time.thread_time() + (0.004 if "SLOW" in os.environ else 0.002)
                while time.thread_time() < end:
                    time.sleep(0)
                ready.put(1)
        threading.Thread(target=load, daemon=True).start()
        for step in range(300):
            ready.get()
    """
    workspace.write("train.py", source)
    step = workspace.results(*PLANTED, "--suite", "train.py", "-b", "step", code=1)["train.step"]
    assert 1.5 < step["ratio"] < 2.7
    assert step["base"] > 0.0015


def test_work_in_every_hundredth_step_counts(workspace):
    source = """
        import os, time
        for step in range(1200):
            time.sleep(0.0005)
            if step % 100 == 99:
                time.sleep(0.2 if "SLOW" in os.environ else 0.01)
    """
    workspace.write("train.py", source)
    step = workspace.results(*PLANTED, "--suite", "train.py", "-b", "step", code=1)["train.step"]
    assert step["basis"] == "mean"


@pytest.mark.thorough
def test_the_user_can_name_another_loop_and_is_told_which_there_are(workspace):
    workspace.write(
        "a.py", "import time\nfor i in range(9): time.sleep(0.01)\nwhile (i := i - 1): time.sleep(0.002)"
    )
    words = (*PLANTED, "--suite", "a.py", "-b", "step", "--threshold", 3, "--watch", 0)
    assert workspace.results(*words)["a.step"]["base"] > 0.009
    assert workspace.results(*words, "--loop", 3)["a.step"]["base"] < 0.009
    assert "one of: a.py:2, a.py:3" in workspace.run("compare", *words, "--loop", "a.py:1", code=2).stderr
    assert "step" not in listed(workspace, "--suite", "a.py", "--loop", "none")


@pytest.mark.thorough
def test_donating_sharded_and_pmapped_functions_are_timed_on_the_programs_arguments(workspace):
    source = """
        import os
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
        import functools, jax, jax.numpy as jnp, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        SIZE = 800_000 if "SLOW" in os.environ else 100_000
        @functools.partial(jax.jit, donate_argnums=0, static_argnames="times")
        def advance(state, times):
            return jax.lax.fori_loop(0, times, lambda _, x: jnp.sin(x), state)
        spread = jax.pmap(lambda x: jax.lax.fori_loop(0, 40, lambda _, x: jnp.sin(x), x))
        sharding = NamedSharding(Mesh(np.array(jax.devices()), "i"), PartitionSpec("i"))
        advance(jnp.ones(2), times=40)
        state = advance(advance(jax.device_put(np.ones(SIZE, "f"), sharding), times=40), times=40)
        spread(spread(np.ones((2, 100_000), "f")))
    """
    workspace.write("a.py", source)
    rows = workspace.results(
        *PLANTED, "--suite", "a.py", "-b", r"jit\(", "--threshold", 2.5, "--watch", 0, code=1
    )
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "a.jit(advance)": "slower",
        "a.jit(spread)": "same",
    }


@pytest.mark.thorough
def test_explain_works_on_a_scripts_function(workspace):
    source = """
        import time
        import jax, jax.numpy as jnp
        @jax.jit
        def walk(table):
            table = table + 1
            return jax.lax.while_loop(lambda s: s[1] < 50_000, lambda s: (s[0] + 1, s[1] + table[s[0]]), (0, 0))
        time.sleep(0.05)
        print(walk(jnp.zeros(60_000, int))[0])
    """
    workspace.write("a.py", source.replace("print(", "for _ in range(4): print("))
    found = workspace.json("explain", "0.4.31", "0.4.33", "--suite", "a.py", "-b", "jit|step")
    assert (found["name"], found["phase"], found["lines"][0]["line"]) == ("a.jit(walk)", "execute", 7)
    assert found["evidence"]["counts"]
    assert found["workarounds"][0]["setting"] == "--xla_cpu_use_thunk_runtime=false"


@pytest.mark.thorough
def test_a_change_in_memory_is_explained_by_temporary_bytes_and_their_line(workspace):
    source = (
        PATCH
        + """
import jax, jax.numpy as jnp
@jax.jit
def advance(x):
    grown = jnp.outer(x, x) @ x if PATCH > 30 else x * x.dot(x)
    return grown + 1
advance(jnp.ones(6000))
"""
    )
    workspace.write("a.py", source)
    found = workspace.json("explain", "0.4.30", "0.4.31", "--suite", "a.py", "-b", "peak_memory")
    (grown,) = found["temporaries"]
    assert grown["function"] == "advance"
    assert grown["head"] - grown["base"] == pytest.approx(144e6, rel=0.01)
    assert found["lines"][0]["line"] == 7


def test_a_magics_statement_is_named_by_its_own_line(workspace):
    workspace.write("a.py", "import time\n\n# %%\n\nx = 1\n%timeit time.sleep(0.003)\n")
    (line,) = workspace.json("explain", "0.4.33", "--suite", "a.py", "-b", "timeit")["lines"]
    assert (line["file"], line["line"], line["source"]) == ("a.py", 6, "%timeit time.sleep(0.003)")


def test_a_crash_is_reported_once_with_the_users_frames(workspace):
    workspace.write("model.py", "import os\ndef apply():\n    assert 'SLOW' not in os.environ, 'no good'")
    workspace.write("a.py", "import model\nmodel.apply()")
    done = workspace.run("compare", *PLANTED, "--suite", "a.py", code=2)
    assert done.stderr.count("it fails") == done.stdout.count("AssertionError") == 1
    assert "a.py:2  model.apply()\n  model.py:3  assert" in done.stderr


def test_a_module_of_the_users_project_is_not_taken_for_a_package(workspace):
    workspace.write("src/mylib/__init__.py", "")
    workspace.write("a.py", "import mylib")
    words = ("compare", "0.4.33", "0.4.33", "--suite", "a.py", "-b", "import", "--threshold", 3)
    said = workspace.run(*words, code=2).stdout
    assert "--with" not in said
    assert "PYTHONPATH=src" in said
    workspace.run(*words, "--env", "PYTHONPATH=src")


@pytest.mark.thorough
def test_each_side_gets_its_own_version_of_an_extra_that_imports_on_both_and_fails_on_one(workspace, links):
    breaks = {"jaxperftestuse/__init__.py": PATCH + "def use(): assert PATCH == 8"}
    make_wheel(links, "jaxperftestuse", "1", breaks, ["jax"])
    make_wheel(
        links, "jaxperftestuse", "2", {"jaxperftestuse/__init__.py": "def use(): pass"}, ["jax>=0.4.9"]
    )
    workspace.write("a.py", "import jaxperftestuse\njaxperftestuse.use()")
    words = (
        "0.4.8",
        "0.4.9",
        "--suite",
        "a.py",
        "--with",
        "jaxperftestuse",
        "-b",
        "memory",
        "--threshold",
        2,
    )
    base, head, *rest = workspace.run("compare", *words).stdout.splitlines()
    assert base.endswith("(jaxperftestuse 1)") and head.endswith("(jaxperftestuse 2)")
    assert any("extras of its own date" in line for line in rest)


def test_printed_results_are_compared_and_times_and_chance_are_not(workspace):
    source = """
        import datetime, os, random, time
        began = time.time()
        time.sleep(0.2 if "SLOW" in os.environ else 0.02)
        print(f"took {time.time() - began:.1f} s", datetime.datetime.now(), object(), random.random())
        print(f"again {time.time() - began:.1f} s")
        print("coin", random.randrange(2))
        for step in range(30):
            print("loss", 1 / (1 + step) + ("WRONG" in os.environ and step > 6) * 0.125 + ("SLOW" in os.environ) / 1e7)
    """
    workspace.write("a.py", source)
    words = (*PLANTED, "--suite", "a.py", "-b", "peak_memory", "--strict")
    assert workspace.results(*words)["a.peak_memory"]["outputs_differ"] is False
    said = workspace.run("compare", *words, "--head-env", "WRONG=1", "--markdown", "out.md", code=1).stdout
    assert "a.py:9, first in its text number 8" in " ".join(said.split())
    assert "base: loss 0.125\n  head: loss 0.25" in said
    assert "0.125" not in (workspace.path / "out.md").read_text()


@pytest.mark.thorough
def test_bisect_finds_where_a_crash_begins_and_where_the_results_change(workspace):
    workspace.write("crash.py", PATCH + "import os\nif PATCH > 8: os.abort()")
    workspace.write("other.py", PATCH + "print('answer', 1.5 if PATCH > 9 else 2.5)")
    for file, expected in (("crash.py", ("failure", "0.4.9")), ("other.py", ("output", "0.4.10"))):
        found = workspace.json("bisect", "0.4.8", "0.4.10", "--suite", file, "-b", "memory|remaining")
        assert [(step["kind"], step["after"], step["exact"]) for step in found["steps"]] == [
            (*expected, True)
        ]


def test_tune_finds_the_setting_that_cures_a_crash(workspace):
    workspace.write(
        "a.py", "import os\nif 'multi_thread_eigen' not in os.environ.get('XLA_FLAGS', ''): os.abort()"
    )
    best = workspace.json("tune", "0.4.31", "--suite", "a.py")["best"]
    assert (best["verdict"], best["variables"]) == (
        "runs",
        {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"},
    )


def outline(passes=0, each=0.0, is_stopped=False, functions=(), length=None):
    loop = {"header": "for _ in x:", "passes": passes, "each": each, "around": [], "began": 0.1}
    loops = {"a.py:3": loop | {"settled": 0, "backlog": 0}} if passes else {}
    seconds = 0.1 + passes * each + sum(one["seconds"] for one in functions)
    ending = {"outcome": "ended", "cuts": {}, "tests": [], "is_short": False, "passes": length, "not_run": {}}
    ending["may_end_sooner"] = False
    found = {"seconds": seconds, "staging": 0, "ending": ending if is_stopped else None, "loops": loops}
    return {"outline": found | {"main": next(iter(loops), None), "functions": list(functions)}}


def function(name, seconds):
    counts = {"calls": 3, "calls_in_loop": 0, "typical_seconds": 0.0, "typical_call": 2, "moments": (0, 1)}
    return {"key": name, "name": name, "seconds": seconds, "staging": 0, **counts}


def rows_of(*sides):
    rows = outline_rows({"form": "script", "file": "a.py"}, sides)
    return {row["function"][2:] + "".join(row.get("params", ())): row["row"] for row in rows}


def test_a_function_that_matters_on_either_side_gets_a_row():
    base = outline(functions=[function("f", 0.001), function("g", 0.001)])
    head = outline(functions=[function("f", 0.1), function("g", 0.001)])
    assert [name for name in rows_of(base, head) if "jit" in name] == ["jitf"]


def test_a_side_that_passes_the_others_end_is_run_whole_if_only_a_bound_is_known():
    head = outline(9000, 0.003, is_stopped=True, length=100_000)
    head["outline"]["ending"]["may_end_sooner"] = True
    assert rows_of(outline(500, 0.003), head)["total"] == "total"


def test_if_one_side_is_too_long_both_are_stopped_after_the_same_passes():
    rows = rows_of(outline(5000, 0.0001), outline(170, 0.03, is_stopped=True, length=5000))
    assert list(rows) == ["first_step", "peak_memory", "step", "after_loop", "total"]
    assert rows["peak_memory"]["after"] == 50


def test_a_loop_of_unknown_length_that_outlasts_the_other_sides_is_run_to_its_end():
    assert "remaining" in rows_of(outline(5000, 0.001), outline(20_000, 0.001, is_stopped=True))
    assert "remaining" not in rows_of(outline(5000, 0.001), outline(200, 0.1, is_stopped=True))


def test_a_stopped_program_is_run_as_far_as_the_pass_in_which_a_side_crashed():
    rows = rows_of(outline(170, 0.03, is_stopped=True), outline(120, 0.03) | {"failed": "ValueError"})
    assert rows["peak_memory"]["after"] == 120
    rows = rows_of(outline(170, 0.03, is_stopped=True), {"failed": "its process was killed by SIGSEGV"})
    assert rows["peak_memory"]["after"] > 170


def test_a_side_that_was_stopped_in_an_inner_loop_does_not_give_the_outer_loops_length():
    inner, outer = (outline(17, each, is_stopped=True, length=n) for each, n in ((0.3, 100_000), (0.7, 200)))
    inner["outline"]["loops"]["a.py:4"] = inner["outline"]["loops"]["a.py:3"]
    inner["outline"]["main"] = "a.py:4"
    assert outline_rows({"form": "script", "file": "a.py"}, [inner, outer])[0]["stop"]["passes"] == [200, 200]
