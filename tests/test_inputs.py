"""What a program reads decides whether an earlier value still stands, and the shell's settings reach it."""

import hashlib
import signal

import pytest
from conftest import PATCH, wait_until

from jaxperf.history.series import load_history
from jaxperf.records import store
from jaxperf.suites.inputs import content_hashes

JAX = "0.4.31"
PRELUDE = """
import glob, importlib, os, pathlib, subprocess, sys
here = pathlib.Path(__file__).parent
"""


def value(workspace, *words, env=None):
    (point,) = workspace.json("run", JAX, "--suite", "b.py", "--rounds", 1, *words, env=env)["points"]
    return point["value"]


@pytest.mark.parametrize(
    ("reading", "file"),
    [
        ("(here / 'n.txt').read_text()", "n.txt"),
        ("subprocess.check_output(['cat', here / 'n.txt'])", "n.txt"),
        ("importlib.import_module('pl' + 'ugin').N", "plugin.py"),
        ("open(sorted(glob.glob(f'{here}/data/*.txt'))[-1]).read()", "data/{}.txt"),
    ],
    ids=["by its file", "by another program", "by a dynamic import", "from a listing"],
)
def test_a_changed_file_is_measured_again(workspace, reading, file):
    workspace.write("b.py", f"{PRELUDE}def track_n(): return int({reading})")
    for number in (1, 2):
        workspace.write(file.format(number), "N = " * file.endswith(".py") + str(number))
        assert value(workspace) == number


def test_a_file_that_only_has_to_exist_counts_once_it_does(workspace):
    workspace.write("b.py", f"{PRELUDE}def track_n(): return 1 + (here / 'skip').exists()")
    assert value(workspace) == 1
    workspace.write("skip", "")
    assert value(workspace) == 2


@pytest.mark.parametrize(
    "reading",
    [
        "os.getenv('BAT' + 'CH', 1)",
        "subprocess.check_output([sys.executable, '-c', 'import os; print(os.getenv(\"BATCH\", 1))'])",
        "dict(os.environ).get('BATCH', 1)",
    ],
    ids=["itself", "in a child", "from a copy"],
)
def test_a_changed_variable_is_measured_again(workspace, reading):
    workspace.write("b.py", f"{PRELUDE}def track_n(): return int({reading})")
    assert [value(workspace, env=env) for env in ({}, {"BATCH": "8"})] == [1, 8]


def test_logs_other_files_and_other_variables_cost_no_new_measurement(workspace):
    source = """
def track_n():
    is_new = not (here / "log.csv").exists()
    with open(here / "log.csv", "a") as log:
        log.write("header" * is_new + os.environ["HOME"])
    (here / "out.txt").write_text("3")
    subprocess.run(["true"], env=os.environ.copy())
    return int((here / "out.txt").read_text()) * int((here / "n.txt").read_text())
def track_other():
    return int((here / "other.txt").read_text())
"""
    workspace.write("b.py", PRELUDE + source)
    for name in ("n.txt", "other.txt"):
        workspace.write(name, "2")
    workspace.run("run", JAX, "--suite", "b.py", "--rounds", 1)
    for name in ("log.csv", "out.txt", "other.txt", "README.md"):
        workspace.write(name, "9")
    workspace.write("n.txt", "2")
    assert value(workspace, "-b", "track_n", env={"UNREAD": "1"}) == 6
    assert len(store.load_all(workspace.path, "sweep")) == 1


def test_an_interrupted_comparison_is_not_resumed_on_other_data(workspace, elsewhere):
    source = f"""
def track_n(): return int((here / "n.txt").read_text())
def track_stuck():
    if "JAXPERF_REHEARSAL" not in os.environ and not os.path.exists({str(elsewhere / "reached")!r}):
        open({str(elsewhere / "reached")!r}, "w").close()
        subprocess.run(["sleep", "600"])
    return 1
"""
    workspace.write("b.py", PRELUDE + source)
    workspace.write("n.txt", "1")
    process = workspace.start("compare", JAX, JAX, "--suite", "b.py", "--json", "-")
    wait_until((elsewhere / "reached").exists)
    process.send_signal(signal.SIGINT)
    process.communicate()
    workspace.write("n.txt", "2")
    record = store.load(workspace.path / workspace.json("compare", JAX, JAX, "--suite", "b.py")["record"])
    assert {reading.samples for pair in record.rounds["b.track_n"] for reading in pair} == {(2,)}


def test_a_file_is_hashed_again_only_once_it_has_been_touched(tmp_path, monkeypatch):
    hashed, real = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda stream, kind: hashed.append(1) or real(stream, kind))
    (file := tmp_path / "data").write_text("a")
    first, second = (content_hashes([str(file)], tmp_path) for _ in range(2))
    file.write_text("bb")
    assert first == second != content_hashes([str(file)], tmp_path)
    assert len(hashed) == 2


def test_a_file_that_has_gone_since_it_was_read_counts_as_unreadable(tmp_path):
    gone = str(tmp_path / "gone")
    assert content_hashes([gone], tmp_path) == {gone: "unreadable"}


def test_the_shells_settings_reach_the_users_code_and_those_that_cannot_are_named(workspace):
    workspace.write("b.py", "import jax.numpy as jnp\ndef track_width(): return jnp.ones(1).dtype.itemsize")
    shell = {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "tpu"}
    found = workspace.json("compare", JAX, JAX, "--suite", "b.py", "--markdown", "out.md", env=shell)
    assert (found["results"][0]["head"], found["head"]["variables"]) == (8, {"JAX_ENABLE_X64": "1"})
    assert "JAX_PLATFORMS is overridden" in found["head"]["notes"][0]
    assert "JAX_PLATFORMS is overridden" in (workspace.path / "out.md").read_text()
    assert "JAX_ENABLE_X64=1" in store.load(workspace.path / found["record"]).arguments


@pytest.mark.thorough
def test_a_flag_under_test_holds_where_the_program_replaces_the_shells(workspace):
    workspace.write(
        "b.py",
        "import os\nos.environ['XLA_FLAGS'] = ''\nimport jax\ndef track_n(): return jax.device_count()",
    )
    flag = "--xla_force_host_platform_device_count="
    assert value(workspace, "--env", f"XLA_FLAGS={flag}3") == 3
    assert value(workspace, env={"XLA_FLAGS": f"{flag}4"}) == 1


def test_the_built_in_benchmarks_take_no_setting_from_the_shell_and_say_so(workspace):
    done = workspace.run("run", JAX, "-b", "ScatterAdd", "--rounds", 1, env={"XLA_FLAGS": "--nonsense"})
    assert "Ignoring the inherited XLA_FLAGS" in done.stdout


@pytest.mark.parametrize(
    ("line", "shell", "seen"),
    [("", {}, 1), ("", {"OMP_NUM_THREADS": "2"}, 2), ("os.environ['OMP_NUM_THREADS'] = '2'", {}, 2)],
    ids=["none", "the shell's", "the program's"],
)
def test_thread_settings_hold(workspace, line, shell, seen):
    source = (
        "def track_threads(): return int(os.getenv('OPENBLAS_NUM_THREADS') or os.getenv('OMP_NUM_THREADS'))"
    )
    workspace.write("b.py", f"import os\n{line}\n{source}")
    assert value(workspace, env=shell) == seen


@pytest.mark.thorough
def test_run_finds_a_small_step_and_a_rare_stall(workspace):
    source = """
import itertools, time
calls = itertools.count(1)
def track_cost(): return 118 if PATCH == 33 else 100
def time_step(): time.sleep(0.1 if PATCH == 33 and next(calls) % 10 == 0 else 0.002)
"""
    workspace.write("b.py", PATCH + source)
    steps = {
        s["name"]: s["ratio"]
        for s in workspace.json("run", "0.4.31,0.4.33", "--suite", "b.py", "--watch", 0.3)["steps"]
    }
    assert steps["b.track_cost"] == pytest.approx(1.18)
    assert steps["b.time_step"] > 2
    (curve,) = (c for c in load_history(workspace.path / ".asv/results")[0].curves.values() if c.is_of_means)
    assert curve.benchmark.name == "b.time_step"
