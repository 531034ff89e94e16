"""Real Dask: a scheduler and two workers on loopback, started as the docs say."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack

import psutil
import pytest
from conftest import BIN, PATCH

from jaxperf.records import store

# The first process to see `victim` names its worker there, and waits to be killed with it.
SUITE = f"""{PATCH}
import os, pathlib, time
from helper import FACTOR
class Cost:
    params = list(range(13))
    def track_cost(self, row):
        victim = os.environ["VICTIM"]
        if row == 3 and "JAXPERF_REHEARSAL" not in os.environ and not os.path.exists(victim):
            pathlib.Path(victim).write_text(str(os.getpid()))
            time.sleep(60)
        step = FACTOR if row % 2 and PATCH > 8 else 1
        return step * int((pathlib.Path(__file__).parent / "data/size.txt").read_text())
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, python_of):
    for version in ("0.4.8", "0.4.9", "0.4.10"):
        python_of(version)
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start(*words, **variables):
            command = [BIN / "dask", *words, "--no-dashboard", "--scheduler-file", "address.json"]
            process = subprocess.Popen(
                command, cwd=folder, env=os.environ | variables, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def worker(host):
            # What Dask's nanny would set, and a variable that only the hosts have.
            options = {
                "JAXPERF_MACHINE": host,
                "MALLOC_TRIM_THRESHOLD_": "65536",
                "OMP_NUM_THREADS": "1",
                "ONLY_THERE": "1",
            }
            return start(
                "worker", "--no-nanny", "--host", host, "--dashboard-address", f"{host}:0", **options
            )

        start("scheduler", "--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        workers = [worker("127.0.0.1"), worker("127.0.0.2")]
        (folder / "victim").touch()
        from distributed import Client

        with Client(scheduler_file=folder / "address.json", timeout=60) as client:
            client.wait_for_workers(2, 60)
        yield json.loads((folder / "address.json").read_text())["address"], workers, folder / "victim"


@pytest.fixture
def suite(workspace, cluster, monkeypatch):
    monkeypatch.setenv("VICTIM", str(cluster[2]))
    monkeypatch.setenv("JAXPERF_WRITABLE", str(cluster[2].parent))
    workspace.write("b.py", SUITE)
    workspace.write("helper.py", "FACTOR = 20")
    workspace.write("data/size.txt", "7")
    return "--suite", "b.py"


@pytest.mark.thorough
def test_run_and_bisect_find_the_step_on_a_cluster(cluster, workspace, suite):
    options = (*suite, "--cluster", cluster[0], "-b", r"\([01]\)")
    for command in (("run", "0.4.8..0.4.10", "--rounds", 1), ("bisect", "0.4.8", "0.4.10")):
        (step,) = workspace.json(*command, *options)["steps"]
        assert (step["name"], step["after"], round(step["ratio"])) == ("b.Cost.track_cost(1)", "0.4.9", 20)


def test_a_host_gets_the_variables_and_files_that_the_program_reads_and_none_of_dasks(cluster, workspace):
    source = """
        import os, subprocess
        def track_batch(): return int(os.environ["BAT" + "CH"])
        settings = os.environ.copy()
        def track_tokens(): return sum(value == "hunter2" for value in settings.values())
        STRAYS = ("MALLOC_TRIM_THRESHOLD_", "OMP_NUM_THREADS", "ONLY_THERE")
        def track_strays(): return sum(name in os.environ for name in STRAYS)
        def track_data(): return int(subprocess.check_output(["cat", os.path.dirname(__file__) + "/" + "n" * 2]))
    """
    workspace.write("b.py", source)
    workspace.write("nn", "5")
    shell = {"BATCH": "8", "MY_GH_PAT": "hunter2"}
    rows = workspace.results("0.4.8", "0.4.8", "--suite", "b.py", "--cluster", cluster[0], env=shell)
    assert {name: row["head"] for name, row in rows.items()} == {
        "b.track_batch": 8,
        "b.track_tokens": 0,
        "b.track_strays": 0,
        "b.track_data": 5,
    }


@pytest.mark.thorough
def test_records_name_the_hosts_that_measured_them(cluster, workspace, suite):
    workspace.run("compare", "0.4.8", "0.4.9", *suite, "--cluster", cluster[0], "--results", "kept", code=1)
    records = store.load_all(workspace.path / "kept", "comparison")
    assert {record.machine.name for record in records} == {"127.0.0.1", "127.0.0.2"}
    assert sum(len(record.results) for record in records) == 13


@pytest.mark.thorough
def test_a_worker_that_dies_loses_no_verdict(cluster, workspace, suite):
    address, workers, victim = cluster
    victim.unlink()
    command = workspace.start("compare", "0.4.8", "0.4.9", *suite, "--cluster", address, "--json", "-")
    while not (victim.exists() and victim.read_text()):
        assert command.poll() is None, command.communicate()
        time.sleep(0.1)
    ancestors = {parent.pid for parent in psutil.Process(int(victim.read_text())).parents()}
    (doomed,) = (worker for worker in workers if worker.pid in ancestors)
    doomed.kill()
    output, messages = command.communicate(timeout=300)
    verdicts = {result["name"]: result["verdict"] for result in json.loads(output)["results"]}
    assert verdicts == {f"b.Cost.track_cost({row})": "slower" if row % 2 else "same" for row in range(13)}
    assert "died. Its trial runs again" in messages


def test_an_address_that_does_not_answer_is_named(workspace):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        done = workspace.run("compare", "0.4.8", "0.4.9", "--cluster", address, code=2)
    assert f"No Dask scheduler answers at {address}" in done.stderr
