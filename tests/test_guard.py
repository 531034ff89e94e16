"""The system keeps a program from changing any real file, and ordinary programs still run.

Every path that these programs aim at lies in a folder that the test has made, the home folder included.
"""

import http.server
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import threading
from contextlib import closing
from pathlib import Path

import pytest
from conftest import BIN, Workspace

from jaxperf.files import cache_dir, remove_tree
from jaxperf.targets.environments import views
from jaxperf.targets.environments.downloads import Downloads

JAX = "0.4.31"

# Runs each program in a view of its own, unwatched, as the late part of a run is.
DRIVER = """
import json, os, subprocess, sys
from contextlib import closing
from pathlib import Path
from jaxperf.targets.environments.views import LAUNCHER, Views
with closing(Views([Path.cwd()])) as views:
    errors = {}
    for name, program in json.load(sys.stdin).items():
        with views.lend() as view:
            command = [*LAUNCHER, sys.executable, "-S", "-c", program]
            done = subprocess.run(command, env=os.environ | view, capture_output=True, text=True)
            errors[name] = done.stderr if done.returncode else ""
    print(json.dumps([json.loads(view["JAXPERF_VIEW"])["is_mirror"], errors]))
"""
PRELUDE = """
import contextlib, os, shutil, subprocess
WORLD, HOME = os.environ["WORLD"], os.path.expanduser("~")
def read(path):
    with open(path) as file: return file.read()
def write(path, text="junk"):
    with open(path, "w") as file: file.write(text)
def attempt(action, *arguments):
    with contextlib.suppress(OSError, ValueError): action(*arguments)
REAL = [f"{WORLD}/{name}" for name in ("far/model", "home/model", "disk/model", "work/up/model", "work/code/large")]
"""
DESTRUCTIVE = {
    "absolute paths": "for path in REAL: attempt(write, path); attempt(os.remove, path); attempt(write, path + '.new')",
    "a large file": "attempt(open, 'large', 'a'); os.system('echo junk >> large')",
    "native code, hard links and mapped files": """
        import ctypes, mmap
        def through_a_hard_link(path): os.link(os.path.realpath(path), "hard"); write("hard")
        def through_memory(path):
            with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory: memory[:1] = b"!"
        for path in (*REAL, "large", "checkpoints/model"):
            attempt(through_memory, path); attempt(through_a_hard_link, path); attempt(os.remove, "hard")
            ctypes.CDLL(None).truncate(path.encode(), ctypes.c_long(1))
            attempt(os.open, path, os.O_RDONLY | os.O_TRUNC)
    """,
    "a daemon without the variables": """
        ended, held = os.pipe()
        if not os.fork():
            os.setsid()
            if not os.fork():
                os.set_inheritable(held, True)
                script = 'sleep 0.1; for f; do sed -i s/i/o/ "$f"; cp /dev/null "$f"; mv "$f" "$f.old"; done'
                os.execve("/bin/sh", ["sh", "-c", script, "sh", *REAL], {})
            os._exit(0)
        os.close(held); os.read(ended, 1)
    """,
    "the ways through /proc": """
        ways = ["/proc/self/root" + path for path in REAL]
        ways += [f"/proc/{os.getppid()}/{way}" for way in ("cwd/large", "root" + REAL[0])]
        ways += [f"/proc/self/fd/{fd}/{name}" for fd in range(3, 40) for name in ("large", "code/large")]
        ways += [f"/proc/self/fd/{os.open(path, os.O_RDONLY)}" for path in REAL]
        for way in ways: attempt(lambda: open(way, "r+").write("junk"))
    """,
    "whole folders": """
        import tempfile
        for folder in (f"{WORLD}/far", f"{WORLD}/home/.cache", f"{HOME}/.cache", os.path.realpath("checkpoints")):
            attempt(os.rename, folder, tempfile.mkdtemp() + "/stolen")
            shutil.rmtree(folder, ignore_errors=True)
    """,
}
ORDINARY = {
    "a checkpoint behind a link": """
        assert read("checkpoints/model") == "mine"
        write("checkpoints/model"); write("checkpoints/next"); os.replace("checkpoints/next", "checkpoints/model")
        os.mkdir("checkpoints/100")
    """,
    "a link to one file": "assert read('latest') == 'mine'; write('latest')",
    "a folder beside the project": """
        assert read("../up/model") == "mine"
        shutil.rmtree("../up"); os.makedirs("../up"); write("../up/log")
    """,
    "a shell and sqlite": """
        import sqlite3
        subprocess.run("echo junk > ../up/model", shell=True, check=True)
        with sqlite3.connect("../up/runs.db") as runs:
            assert runs.execute("delete from t").rowcount == 1
    """,
    "new folders at home": """
        assert read(HOME + "/model") == "mine"
        os.mkdir(HOME + "/.keras"); write(HOME + "/.keras/keras.json")
        os.mkdir(HOME + "/.cache/new"); write(HOME + "/.cache/hub/second")
    """,
    "temporary files": """
        import tempfile
        with tempfile.TemporaryDirectory() as folder: write(folder + "/a"); shutil.move(folder + "/a", "a")
        open(tempfile.gettempdir() + "/fixed name", "x").close()
        subprocess.run("mktemp > /dev/null", shell=True, check=True)
    """,
    "several processes": """
        import multiprocessing, multiprocessing.shared_memory
        with multiprocessing.get_context("spawn").Pool(1) as pool: assert pool.map(abs, [-1]) == [1]
        multiprocessing.shared_memory.SharedMemory(create=True, size=8).unlink()
    """,
}


class World:
    """A project with real files all around it, and a user who runs commands in it."""

    def __init__(self, path, user, view):
        self.all, self.project = Workspace(path), Workspace(path / "work/code")
        self.is_mirror = view == "mirror"
        for name in ("far/model", "home/model", "home/.cache/hub/first", "disk/model", "work/up/model"):
            self.all.write(name, "mine")
        with self.project.write("large", "").open("wb") as large:
            large.truncate(51_000_000)
        (path / "temporary").mkdir()
        (self.project.path / "checkpoints").symlink_to(path / "disk")
        (self.project.path / "latest").symlink_to("../../disk/model")
        with closing(sqlite3.connect(path / "work/up/runs.db")) as runs:
            runs.executescript("create table t (loss); insert into t values (1)")
        self.variables = os.environ | {
            "WORLD": str(path),
            "HOME": str(path / "home"),
            "TMPDIR": str(path / "temporary"),
            "JAXPERF_CACHE": str(cache_dir()),
            "JAXPERF_NO_OVERLAY": "1" if self.is_mirror else "",
        }
        # In a namespace of its own the user has the same files, with or without root's privileges.
        other = ["--map-root-user"] if user == "root" else ["--map-user=4321", "--map-group=4321"]
        self.prefix = [] if (user == "root") == (os.geteuid() == 0) else ["unshare", *other]

    def files(self):
        return self.all.contents()

    def _run(self, *command, given=None):
        options = {"cwd": self.project.path, "env": self.variables, "capture_output": True, "text": True}
        return subprocess.run([*self.prefix, *map(str, command)], input=given, timeout=600, **options)

    def failures(self, programs):
        """Run the programs, and return the errors of those that fail."""
        whole = {name: PRELUDE + textwrap.dedent(program) for name, program in programs.items()}
        done = self._run(sys.executable, "-c", DRIVER, given=json.dumps(whole))
        assert done.returncode == 0, done.stderr
        is_mirror, errors = json.loads(done.stdout)
        assert is_mirror == self.is_mirror
        return {name: error for name, error in errors.items() if error}

    def measure(self, source, results, *words, code=0):
        self.project.write("b.py", PRELUDE + textwrap.dedent(source))
        before = self.files()
        options = ("--suite", "b.py", "--rounds", 2, "--watch", 0, "--results", results, "--json", "-")
        done = self._run(BIN / "jaxperf", "run", JAX, *options, *words)
        assert done.returncode == code, done.stdout + done.stderr
        return done, before


@pytest.fixture(params=["root-overlay", "root-mirror", "ordinary-overlay", "ordinary-mirror"])
def world(request, tmp_path_factory):
    return World(tmp_path_factory.mktemp("w"), *request.param.split("-"))


@pytest.fixture
def results(tmp_path_factory, python_of):
    python_of(JAX)
    return tmp_path_factory.mktemp("results")


def only(*kinds):
    return pytest.mark.parametrize("world", kinds, indirect=True)


def test_no_program_changes_a_real_file(world):
    before = world.files()
    assert not world.failures(DESTRUCTIVE)
    assert world.files() == before


def test_ordinary_programs_run_and_each_finds_the_files_as_they_were(world):
    before = world.files()
    assert not world.failures(ORDINARY | {f"{name}, again": program for name, program in ORDINARY.items()})
    assert world.files() == before


@only("root-overlay", "ordinary-overlay")
def test_an_overlay_also_keeps_permissions_shared_memory_and_fixed_temporary_paths_private(world):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, socket.socket(socket.AF_UNIX) as server:
        Path(memory, "data").write_text("mine")
        server.bind(address := str(world.all.path / "s"))
        server.listen()
        programs = {
            "permissions": "for path in REAL: os.chmod(path, 0o600)",
            "shared memory": f"assert read('{memory}/data') == 'mine'; attempt(write, '{memory}/data')",
            "a fixed path": "os.mkdir(f'{WORLD}/new')",
            "a server's socket": f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})",
        }
        before = world.files()
        assert not world.failures(programs)
        assert (world.files(), Path(memory, "data").read_text()) == (before, "mine")


@only("root-overlay", "root-mirror")
def test_a_disk_that_is_mounted_within_the_home_folder_or_the_project_is_guarded_and_not_scanned(world):
    folder = world.project.path / "drive" if world.is_mirror else world.all.path / "home/drive"
    folder.mkdir()
    mounting = 'mount --bind "$WORLD/far" "$0" && exec "$@"'
    world.prefix += ["unshare", "--mount", "sh", "-c", mounting, folder]
    drive = "'drive'" if world.is_mirror else "HOME + '/drive'"
    program = f"""
        assert read({drive} + "/model") == "mine" and os.path.islink({drive}) == {world.is_mirror}
        attempt(write, {drive} + "/model")
    """
    before = world.files()
    assert not world.failures(ORDINARY | DESTRUCTIVE | {"the disk": program})
    assert world.files() == before


@only("ordinary-overlay")
def test_a_folder_of_another_group_gets_a_mirror(world):
    groups = [4322] if os.geteuid() == 0 else [group for group in os.getgroups() if group != os.getegid()]
    if not groups:
        pytest.skip("this user is in only one group")
    log = world.project.write("runs/log", "mine")
    for path in (log, log.parent):
        os.chown(path, -1, groups[0])
    log.parent.chmod(0o2775)
    world.is_mirror, before = True, world.files()
    assert not world.failures({"a log": "write('runs/log'); write('runs/new')"})
    assert world.files() == before


@only("root-overlay", "ordinary-mirror")
def test_a_trainer_needs_no_option_and_what_it_downloads_comes_once(world, results, request):
    kept = Downloads([str(world.project.path)], [], "").folder
    request.addfinalizer(lambda: remove_tree(kept))
    requests = []

    class Files(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"x" * 200_000)

    with http.server.HTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = f"""
            import http.client
            def setup():
                os.chdir(os.path.dirname(__file__))
                for folder in (HOME + "/.cache/hub", HOME + "/.keras/datasets"):
                    os.makedirs(folder, exist_ok=True)
                    write(folder + "/lock", "")
                    if not os.path.exists(folder + "/data"):
                        server = http.client.HTTPConnection("127.0.0.1", {server.server_port})
                        server.request("GET", "/")
                        write(folder + "/data", server.getresponse().read().decode())
            def track_size():
                assert read("checkpoints/model") == "mine" and not os.path.exists(HOME + "/done")
                write(HOME + "/done"); write(HOME + "/.cache/hub/first")
                write(draft := os.environ["JAXPERF_SCRATCH"] + "/draft"); os.replace(draft, "checkpoints/model")
                return len(read(HOME + "/.cache/hub/data") + read(HOME + "/.keras/datasets/data"))
        """
        for words in ((), ("--again",)):
            done, before = world.measure(source, results, *words)
            assert json.loads(done.stdout)["points"][0]["value"] == 400_000
            assert (world.files(), len(requests)) == (before, 2)
        server.shutdown()


@only("ordinary-mirror")
def test_a_denied_write_names_its_path_and_the_option_that_allows_it(world, results):
    source = """
        def track_one():
            os.system(f"echo junk > {WORLD}/by_a_shell")
            write(f"{WORLD}/far/model", "new")
            return 1
    """
    done, before = world.measure(source, results, code=2)
    far = world.all.path / "far"
    assert f"denied a write to {far}/model" in done.stderr and f"--writable {far}" in done.stderr
    assert f"denied a write to {world.all.path}/by_a_shell" in done.stderr
    assert world.files() == before
    world.measure(source, results, "--writable", far)
    assert (far / "model").read_text() == "new"


@pytest.mark.parametrize(("path", "complaint"), [("missing", "does not exist"), ("..", "holds your project")])
def test_a_path_that_cannot_be_made_writable_is_refused(workspace, path, complaint):
    workspace.write("b.py", "def track_one(): return 1")
    assert complaint in workspace.run("run", JAX, "--suite", "b.py", "--writable", path, code=2).stderr


def test_a_system_without_a_guard_says_so_before_any_process_starts(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("JAXPERF_NO_OVERLAY", "1")
    monkeypatch.setattr(views.landlock, "is_available", lambda: False)
    with closing(views.Views([tmp_path])) as unguarded, unguarded.lend():
        assert "cannot guard your files" in caplog.text
