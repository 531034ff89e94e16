"""Real processes that are killed, starved or misbehave."""

import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest
from conftest import BIN, REPOSITORY, wait_until

from jaxperf.cli import main
from jaxperf.errors import BuildError
from jaxperf.records import store
from jaxperf.targets.environments import pythons

OLD = "0.4.8"
UNRULY = """
    import ctypes, os, subprocess, sys, time

    def time_hangs():
        time.sleep(600)
    time_hangs.timeout = 8

    def time_segfaults():
        ctypes.string_at(0)

    def time_exits():
        sys.exit(3)

    def time_exits_hard():
        os._exit(4)

    def time_reads_input():
        input()

    def track_floods():
        for _ in range(300):
            os.write(1, b"x" * 1_000_000)
        return 1

    def track_leaves_a_child():
        child = subprocess.Popen(["sleep", "600"])
        print(child.pid, file=open(os.environ["CHILDREN"], "a"))
        return 1
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stop(process, how):
    """Signal the command alone, and see all that it started end."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    errors = process.communicate()[1]
    assert children
    wait_until(lambda: all(is_gone(child.pid) for child in children))
    return errors


def test_unruly_benchmarks_are_contained_and_the_rest_go_on(workspace, elsewhere):
    workspace.write("b.py", UNRULY)
    rows = workspace.results(OLD, OLD, "--suite", "b.py", "--env", f"CHILDREN={elsewhere}/children", code=2)
    causes = {"hangs": "time limit", "segfaults": "SIGSEGV", "exits": "sys.exit(3)", "exits_hard": "status 4"}
    for name, cause in (causes | {"reads_input": "EOFError"}).items():
        assert rows[f"b.time_{name}"]["verdict"] == "failed"
        assert cause in rows[f"b.time_{name}"]["notes"][0]
    assert rows["b.track_floods"]["verdict"] == rows["b.track_leaves_a_child"]["verdict"] == "same"
    children = [int(pid) for pid in (elsewhere / "children").read_text().split()]
    assert len(children) > 2
    wait_until(lambda: all(map(is_gone, children)))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_comparison_leaves_no_worker_and_keeps_what_was_finished(workspace, how):
    stuck = """
        import os

        def track_a():
            return 1
        def track_b():
            if "JAXPERF_REHEARSAL" in os.environ:
                return 1
            open(__file__ + ".reached", "w")
            sum(range(10**12))  # Holds the GIL, so the worker cannot help to end itself.
    """
    workspace.write("b.py", stuck)
    process = workspace.start("compare", OLD, OLD, "--suite", "b.py", "--in-place")
    wait_until((workspace.path / "b.py.reached").exists)
    errors = stop(process, how)
    if how == signal.SIGINT:
        assert (process.returncode, "interrupted" in errors) == (130, True)
        assert list(store.load_all(workspace.path, "comparison")[0].rounds) == ["b.track_a"]


@pytest.mark.thorough
def test_a_killed_build_is_never_used_and_two_runs_then_share_the_next(workspace):
    env = {"JAXPERF_CACHE": str(workspace.path / "cache")}
    workspace.write("b.py", "import time\ndef track_a():\n    time.sleep(0.5)\n    return 1")
    words = ("compare", OLD, OLD, "--suite", "b.py")
    process = workspace.start(*words, env=env)
    wait_until(lambda: any(workspace.path.glob("cache/environments/*/lib/*/site-packages/numpy")))
    stop(process, signal.SIGKILL)
    assert "unfinished build" in workspace.run("cache", "list", env=env).stdout

    runs = [workspace.start(*words, env=env) for _ in range(2)]
    errors = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum("Building jax" in text for text in errors) == 1
    assert all("disturb each other" in text for text in errors)
    assert len(store.load_all(workspace.path / ".asv", "comparison")) == 2


@pytest.mark.thorough
def test_a_killed_sweep_goes_on_from_its_last_record(workspace):
    suite = """
        import os, time
        def track_a(n):
            if n == 39 and "JAXPERF_REHEARSAL" not in os.environ and os.path.exists(__file__ + ".hold"):
                open(__file__ + ".reached", "w")
                time.sleep(600)
            return n
        track_a.params = list(range(40))
    """
    workspace.write("b.py", suite)
    hold = workspace.write("b.py.hold", "")
    words = ("run", "0.4.8..0.4.9", "--suite", "b.py", "--rounds", 1, "--in-place")
    process = workspace.start(*words)
    wait_until((workspace.path / "b.py.reached").exists)
    stop(process, signal.SIGKILL)
    hold.unlink()
    assert len(workspace.json(*words)["points"]) == 80
    assert [len(record.benchmarks) for record in store.load_all(workspace.path, "sweep")] == [20, 20]


@pytest.mark.thorough
def test_an_interrupted_confirmation_keeps_its_verdicts_and_the_next_run_settles_the_rest(workspace):
    suite = """
        import os, time, importlib.metadata
        PATCH = int(importlib.metadata.version("jax")[4:])
        def track_a():
            return 4 ** PATCH
        def track_b():
            with open(__file__ + ".calls", "a") as calls:
                calls.write("x" * ("JAXPERF_REHEARSAL" not in os.environ))
            if (size := os.path.getsize(__file__ + ".calls")) == 13:  # Two for the points, then the sixth pair.
                time.sleep(600)
            return 4 ** PATCH * (20 if PATCH == 9 and size % 2 else 1)  # So that it needs more pairs.
    """
    workspace.write("b.py", suite)
    calls = workspace.write("b.py.calls", "")
    words = ("run", "0.4.8..0.4.9", "--suite", "b.py", "--rounds", 1, "--in-place")
    process = workspace.start(*words)
    wait_until(lambda: calls.stat().st_size == 13)
    stop(process, signal.SIGINT)
    assert len(workspace.json(*words)["steps"]) == 2
    checks = store.load_all(workspace.path, "confirmation")
    assert [[result.verdict for result in check.results] for check in checks] == [
        ["slower", "unsure"],
        ["slower"],
    ]


def test_an_unreachable_index_is_named_without_its_password(workspace):
    env = {
        "JAXPERF_CACHE": str(workspace.path / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "UV_DEFAULT_INDEX": "http://me:hunter2@127.0.0.1:9/simple",
        "UV_HTTP_RETRIES": "0",
    }
    errors = workspace.run("compare", "0.4.31", "0.4.33", env=env, code=2).stderr
    assert "index is out of reach" in errors
    assert "hunter2" not in errors


def test_a_missing_python_says_which_and_how_to_get_it(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    with pytest.raises(BuildError, match=r"jax 9 needs Python 3\.98.*pyenv install 3\.98"):
        pythons.choose_python(["3.98"], "jax 9")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_named(workspace):
    assert "The disk is full" in workspace.run("versions", "--json", "/dev/full", code=2).stderr


@pytest.mark.thorough
def test_a_disk_that_fills_up_costs_no_verdict_and_leaves_the_site_whole(workspace):
    workspace.write("b.py", "def track_a(): return 1")
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mkdir -p disk && mount -t tmpfs -o size=8m tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=workspace.path).returncode:
        pytest.skip("cannot mount a small file system")
    publish = "$0 publish --results $1 --out disk/site"
    script = f"""{mount} && {publish} && cp -r disk/site before && cat /dev/zero > disk/filler
        {publish} 2> publish.txt; cp -r disk/site after
        $0 compare {OLD} {OLD} --suite b.py --results disk/results > compare.txt 2>&1
        diff -r before after"""
    subprocess.run(
        [*private, script, BIN / "jaxperf", REPOSITORY / "tests/frozen/format-1"],
        cwd=workspace.path,
        check=True,
    )
    assert "The disk is full" in (workspace.path / "publish.txt").read_text()
    assert re.search(
        r"No record was kept.*disk/results.*1 same", (workspace.path / "compare.txt").read_text(), re.S
    )


def test_an_internal_error_never_exits_as_slower(monkeypatch, capsys):
    monkeypatch.setattr(main, "_dispatch", lambda words: 1 / 0)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert main.main(["compare"]) == 2
    assert "internal error" in capsys.readouterr().err


def test_ctrl_c_waits_for_an_import_to_finish(workspace):
    workspace.write("slow.py", "import os, time\nos.kill(os.getpid(), 15)\ntime.sleep(0.1)\nprint('whole')")
    code = "import time, jaxperf.cli.interrupts as i; i.install(); import slow; time.sleep(60)"
    process = workspace.start("-c", code, program="python")
    printed, errors = process.communicate(timeout=30)
    assert (printed, errors.split()[-1]) == ("whole\n", "KeyboardInterrupt")
