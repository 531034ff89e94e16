"""Fixtures that run the real commands against real, cached JAX environments."""

import gzip
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import zipfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from jaxperf.targets.environments.shell import is_setting
from jaxperf.targets.preparing import prepare
from jaxperf.targets.spec import Released, Spec

REPOSITORY = Path(__file__).parents[1]
BIN = Path(sys.executable).parent

# For a suite that depends on the release, and would spend most of its time importing JAX.
PATCH = "import importlib.metadata\nPATCH = int(importlib.metadata.version('jax').split('.')[2])\n"

# Settings of the shell that runs the tests would reach the measured programs.
for name in list(filter(is_setting, os.environ)):
    del os.environ[name]

# Neither may an environment that is active there.
for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files that run real commands go first, so that no core waits for one of them at the end."""
    commands = Counter(item.path for item in items if "workspace" in item.fixturenames)
    items.sort(key=lambda item: (-commands[item.path], item.path))


@pytest.fixture(scope="session")
def python_of():
    """The prepared target of a release, kept safe from eviction for the whole run."""
    with ExitStack() as leases:
        yield lambda version, tools=(): prepare([Spec(version, Released(version))], leases, tools)[0]


@pytest.fixture(scope="session")
def in_release(python_of):
    def run(version, code):
        target = python_of(version)
        command = [target.python, "-c", textwrap.dedent(code)]
        done = subprocess.run(command, env=target.variables, cwd=REPOSITORY, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def make_wheel(folder, name, version, files, requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = files | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in files.items():
            wheel.writestr(file, content)
        wheel.writestr(f"{info}/RECORD", "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"]))
    return path


@pytest.fixture
def links(tmp_path, monkeypatch):
    """A folder of wheels that uv takes for a part of the index."""
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "links"))
    return tmp_path / "links"


class Workspace:
    """An empty folder in which a user types commands."""

    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return file

    def start(self, *words, env=None, program="jaxperf"):
        return subprocess.Popen(
            [BIN / program, *map(str, words)],
            cwd=self.path,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *words, code=0, **options):
        process = self.start(*words, **options)
        stdout, stderr = process.communicate(timeout=600)
        assert code is None or process.returncode == code, stdout + stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def json(self, command, *words, **options):
        return json.loads(self.run(command, "--json", "-", *words, **options).stdout)

    def results(self, *words, **options):
        return {result["name"]: result for result in self.json("compare", *words, **options)["results"]}

    def contents(self):
        """Every path in the folder, with its bytes and its permissions."""
        return {
            path.relative_to(self.path): (path.is_file() and path.read_bytes(), path.lstat().st_mode)
            for path in self.path.rglob("*")
        }

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *words], cwd=self.path, capture_output=True, text=True, check=True
        )
        return done.stdout.strip()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def elsewhere(tmp_path_factory, monkeypatch):
    """A folder that programs may really write to, through which they can tell a test what they did."""
    folder = tmp_path_factory.mktemp("elsewhere")
    monkeypatch.setenv("JAXPERF_WRITABLE", str(folder))
    return folder


def leaks(folder, *printed):
    """The files, and the commands' outputs, that hold one of the markers which tests plant as secrets."""

    def texts():
        yield from (("printed", done.stdout + done.stderr) for done in printed)
        for path in folder.rglob("*"):
            content = path.read_bytes() if path.is_file() else b""
            content = gzip.decompress(content) if path.suffix == ".gz" else content
            yield path, f"{path.relative_to(folder)} {content.decode(errors='replace')}"

    return [
        place
        for place, text in texts()
        if any(marker in text for marker in ("hunter2", "FAKE123", "s3cret9"))
    ]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
