"""Every process starts from the same state, and the user's folder stays as it was."""

import http.server
import json
import signal
import threading

import pytest
from conftest import REPOSITORY, leaks, wait_until

JAX = "0.4.31"

# It stops at once if it finds any trace of an earlier process.
VANDAL = """
import os, pathlib, shutil, sqlite3, subprocess
here = pathlib.Path(__file__).resolve().parent
assert (here / "log.csv").read_text() == "header\\n" and os.path.getsize("large.bin") == 60_000_000
open("created", "x").close()
with open(here / "log.csv", "a") as log, open("large.bin", "ab") as large:
    log.write("row\\n")
    large.write(b"!")
os.rename("runs", "runs.old")
os.replace("runs.old/model", "model")
os.remove("notes.txt")
shutil.rmtree("runs.old")
os.chmod("model", 0o600)
subprocess.run("echo more >> model", shell=True, check=True)
sqlite3.connect("runs.db").execute("create table runs (loss)").close()
"""


@pytest.fixture(params=["overlay", "mirror"])
def view(request, monkeypatch):
    if request.param == "mirror":
        monkeypatch.setenv("JAXPERF_NO_OVERLAY", "1")
    return request.param


@pytest.fixture
def project(workspace):
    for name, text in {
        "log.csv": "header\n",
        "runs/model": "weights",
        "notes.txt": "mine",
        "runs.db": "",
    }.items():
        workspace.write(name, text)
    with open(workspace.path / "large.bin", "wb") as large:
        large.truncate(60_000_000)
    return workspace


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("script.py", VANDAL),
        ("bench.py", VANDAL + "def track_one(): return 1"),
        pytest.param("test_it.py", VANDAL + "def test_it(): pass", marks=pytest.mark.thorough),
        ("timed.py", VANDAL + "import timeit\ntimeit.timeit(int)"),
        pytest.param(
            "cells.py", "__file__ = 'cells.py'" + VANDAL + "%timeit int()", marks=pytest.mark.thorough
        ),
    ],
    ids=["script", "asv", "pytest", "timeit", "notebook"],
)
def test_every_form_starts_afresh_and_changes_nothing(project, elsewhere, view, name, source):
    project.write(name, source)
    before = project.contents()
    found = project.json("run", JAX, "--suite", name, "--rounds", 2, "--watch", 0, "--results", elsewhere)
    assert {point["status"] for point in found["points"]} == {"measured"}
    assert project.contents() == before


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (("compare", "0.4.31", "0.4.33", "--results", "{}/results", "--markdown", "{}/report.md"), 1),
        pytest.param(
            ("run", "0.4.31,0.4.33", "--results", "{}/results", "--rounds", 1), 0, marks=pytest.mark.thorough
        ),
        pytest.param(("bisect", "0.4.31", "0.4.33"), 0, marks=pytest.mark.thorough),
        pytest.param(("explain", "0.4.31", "0.4.33", "--out", "{}/explained"), 0, marks=pytest.mark.thorough),
        (("reduce", "0.4.31", "0.4.33", "--out", "{}/reduced.py"), 0),
        (("tune", "0.4.33"), 0),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_every_command_reaches_its_answer_changes_nothing_and_stores_no_secret(
    project, elsewhere, command, code
):
    secrets = """
import jax
print("logging in with", os.environ["DB"], os.environ["MY_GH_PAT"])
run = jax.jit(jax.named_call(run, name=os.environ["MY_GH_PAT"]))
"""
    project.write("walk.py", (REPOSITORY / "examples/table_walk.py").read_text() + VANDAL + secrets)
    before = project.contents()
    words = [str(word).format(elsewhere) for word in (*command, "--json", "{}/answer.json")]
    options = ("--suite", "walk.py", "-b", "steady", "--watch", 0, "--env", "DB=user:hunter2@db")
    done = project.run(*words, *options, env={"MY_GH_PAT": "FAKE123"}, code=code)
    answer = json.loads((elsewhere / "answer.json").read_text())
    reached = {"compare": "results", "explain": "workarounds", "reduce": "file"}.get(command[0], "steps")
    assert answer["best"]["variables"] if command[0] == "tune" else answer[reached]
    assert project.contents() == before
    assert not leaks(elsewhere, done)


def test_a_kill_leaves_the_folder_as_it_was(project, elsewhere, view):
    waiting = f"import time\nopen({str(elsewhere / 'reached')!r}, 'w')\ntime.sleep(600)"
    project.write("train.py", VANDAL + waiting)
    before = project.contents()
    process = project.start("compare", JAX, JAX, "--suite", "train.py", env={"TMPDIR": str(elsewhere)})
    wait_until((elsewhere / "reached").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert project.contents() == before


def test_checkpoints_that_orbax_writes_are_private(workspace, elsewhere, view):
    source = """
        import os, numpy, orbax.checkpoint as orbax
        with orbax.CheckpointManager(os.path.abspath("checkpoints")) as manager:
            assert manager.latest_step() is None
            manager.save(1, args=orbax.args.StandardSave({"w": numpy.ones(3)}))
        assert os.listdir("checkpoints/1")
    """
    workspace.write("train.py", source)
    before = workspace.contents()
    words = ("--suite", "train.py", "--with", "orbax-checkpoint", "--rounds", 2, "--results", elsewhere)
    assert {point["status"] for point in workspace.json("run", JAX, *words)["points"]} == {"measured"}
    assert workspace.contents() == before


def test_a_relative_path_that_leaves_the_working_folder_is_private_too(workspace, elsewhere, view):
    workspace.write("out/model", "mine")
    workspace.write(
        "code/train.py", "assert open('../out/model').read() == 'mine'\nopen('../out/model', 'w')"
    )
    before, inner = workspace.contents(), type(workspace)(workspace.path / "code")
    found = inner.json("run", JAX, "--suite", "train.py", "--rounds", 2, "--results", elsewhere)
    assert {point["status"] for point in found["points"]} == {"measured"}
    assert workspace.contents() == before


def test_an_absolute_path_into_the_working_folder_never_reaches_it(workspace, elsewhere, view):
    model = workspace.write("model", "mine")
    workspace.write("train.py", f"import os\nos.system('echo x >> {model}')\nopen({str(model)!r}, 'w')")
    workspace.run("run", JAX, "--suite", "train.py", "--rounds", 1, "--results", elsewhere, code=None)
    assert model.read_text() == "mine"


def test_what_setup_cache_left_is_the_same_for_every_process(workspace, view):
    source = """
        import os
        class Work:
            def setup_cache(self):
                open("count", "w").write("x")
            def track_count(self):
                with open("count", "a") as count:
                    count.write("x")
                return os.path.getsize("count")
    """
    workspace.write("b.py", source)
    (point,) = workspace.json("run", JAX, "--suite", "b.py")["points"]
    assert (point["value"], point["interval"]) == (2, [2, 2])


def test_building_a_project_leaves_its_folder_as_it_was(workspace, elsewhere, view):
    workspace.write(
        "setup.py", f"import setuptools\nsetuptools.setup(name='mine{view}', py_modules=['mine'])"
    )
    workspace.write("mine.py", "SIZE = 3")
    workspace.write("b.py", "import mine\ndef track_size(): return mine.SIZE")
    before = workspace.contents()
    found = workspace.json(
        "run", JAX, "--suite", "b.py", "--with", ".", "--rounds", 1, "--results", elsewhere
    )
    assert (found["points"][0]["value"], workspace.contents()) == (3, before)


def test_in_place_the_program_writes_to_the_real_folder(workspace):
    workspace.write("train.py", "open('model', 'w').write('new')")
    workspace.run("run", JAX, "--suite", "train.py", "--rounds", 1, "--in-place")
    assert (workspace.path / "model").read_text() == "new"


def test_a_checkpoint_in_a_writable_folder_fails_the_rows(workspace, elsewhere):
    source = f"""
        import os, time
        if not os.path.exists({str(elsewhere / "done.ckpt")!r}):
            time.sleep(0.6)
            open({str(elsewhere / "done.ckpt")!r}, "w").close()
    """
    workspace.write("train.py", source)
    rows = workspace.results(JAX, JAX, "--suite", "train.py", code=2).values()
    assert {row["verdict"] for row in rows} == {"failed"}
    assert all("keeps state in done.ckpt" in row["notes"][0] for row in rows)


def test_a_log_elsewhere_is_no_state(workspace, elsewhere):
    source = f"""
        import os
        is_new = not os.path.exists(path := {str(elsewhere / "log.csv")!r})
        open(path, "a").write("header\\\\n" * is_new + "row\\\\n")
    """
    workspace.write("train.py", source)
    assert workspace.results(JAX, JAX, "--suite", "train.py", "-b", "memory")


def test_a_server_that_hands_out_the_work_once_fails_the_row(workspace):
    jobs = [b"9"] * 2

    class Queue(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(jobs.pop() if jobs else b"0")

    with http.server.HTTPServer(("127.0.0.1", 0), Queue) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = f"""
            import http.client
            def track_jobs():
                (connection := http.client.HTTPConnection("127.0.0.1", {server.server_port})).request("GET", "/")
                return int(connection.getresponse().read())
        """
        workspace.write("b.py", source)
        (row,) = workspace.results(JAX, JAX, "--suite", "b.py", code=2).values()
        server.shutdown()
    assert (row["verdict"], "a server" in row["notes"][0]) == ("failed", True)


@pytest.mark.thorough
def test_a_programs_own_compilation_cache_serves_no_process(workspace, elsewhere):
    source = f"""
        import jax, jax.monitoring
        jax.config.update("jax_compilation_cache_dir", {str(elsewhere)!r})
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        def track_loaded():
            jax.jit(lambda x: x * 3)(1.0)
            return sum("cache_hits" in event for event in events)
    """
    workspace.write("b.py", source)
    found = workspace.json("run", "0.4.31,0.12.1", "--suite", "b.py", "--rounds", 1)
    assert [point["value"] for point in found["points"]] == [0, 0]


@pytest.mark.parametrize(
    ("command", "out", "file"), [("explain", "notes", "notes/report.md"), ("reduce", "r.py", "r.py")]
)
def test_a_file_that_the_user_wrote_or_edited_is_never_replaced(workspace, command, out, file):
    from jaxperf.outputs import write_output

    write_output(path := workspace.path / file, "ours")
    write_output(path, "ours again")
    path.write_text("ours again, edited")
    assert "edited since" in workspace.run(command, JAX, "0.4.33", "--out", out, code=2).stderr
    assert path.read_text() == "ours again, edited"
