"""A JAX that has moved something on which jaxperf relies gives a skipped row, and no wrong answer."""

import re
import subprocess
from pathlib import Path

import pytest
from conftest import REPOSITORY

from jaxperf.probe.jax_internals import MOVED
from jaxperf.probe.self_test import SELF_TESTS
from jaxperf.targets.environments.build import site_packages

JAX = "0.10.2"
# For each hook: what a new JAX might rename, and to what.
RENAMED = {
    "events": ("backend_compile_duration", "compiler_duration"),
    "stages": (r"\btrace_to_jaxpr(_dynamic|_final|_nocache)?\b", r"stage_out\1"),
    "tracing": ("trace_state_clean", "is_at_top_level"),
    "jitted": (r"return cpp_pjitted_f\b", "return __import__('functools').partial(cpp_pjitted_f)"),
    "jaxprs": (r"\bsubjaxprs\b", "inner_jaxprs"),
    "operations": (r"\b_post_hook_state", "_after_call_state"),
    "arrays": (r"(?<!xc\.)(?<!xla_client\.)\bArrayImpl\b", "ConcreteArray"),
    "log": ("Compiling %s with", "Building %s with"),
    "programs": ("compile_or_get_cached", "compile_or_load"),
    "cache": ("put_executable_and_time", "store_executable"),
    "loading": ("ExecuteReplicated", "Runner"),
}
SCRIPT = """
    import jax
    jax.config.update("jax_compilation_cache_dir", "cache")
    step = jax.jit(lambda x: x + 1)
    for _ in range(2000):
        step(1.0)
"""
COMPARE = ("compare", "python:new", "python:new", "-b")
NEEDED_BY = {
    "events": (*COMPARE, "compilation"),
    "tracing": (*COMPARE, "step"),
    "cache": (*COMPARE, "total"),
    **dict.fromkeys(
        ("stages", "jaxprs", "operations", "arrays", "log", "programs"), ("explain", "python:new")
    ),
}


@pytest.fixture
def renamed(workspace, python_of):
    """An environment called `new`, whose JAX has renamed a hook throughout."""

    def make(hook):
        python = python_of(JAX).python
        real, folder = site_packages(python.parents[1]), workspace.path / "new"
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        subprocess.run(["cp", "-rs", real / "jax", site_packages(folder)], check=True)
        (site_packages(folder) / "rest.pth").write_text(str(real))
        changed = 0
        for file in (site_packages(folder) / "jax").rglob("*.py"):
            text, count = re.subn(*RENAMED[hook], file.read_text())
            if count:
                file.unlink()
                file.write_text(text)
                for compiled in file.parent.glob(f"__pycache__/{file.stem}.*"):
                    compiled.unlink()
            changed += count
        assert changed
        return folder / "bin/python"

    return make


@pytest.mark.parametrize(
    "version", [pytest.param("0.4.8", marks=pytest.mark.thorough), "0.4.33", JAX, "0.12.1"]
)
def test_every_hook_that_a_row_needs_works_on_released_versions(python_of, version):
    assert python_of(version).variables[MOVED] == ("loading" if version == "0.4.8" else "")


@pytest.mark.parametrize("hook", SELF_TESTS)
def test_the_self_test_notices_each_renamed_hook(renamed, python_of, hook):
    command = [renamed(hook), "-m", "jaxperf.probe.self_test"]
    working = subprocess.check_output(command, env=python_of(JAX).variables, text=True).split()
    assert hook not in working and len(working) >= len(SELF_TESTS) - 2


@pytest.mark.parametrize(
    "hook",
    [
        hook if hook in ("events", "tracing") else pytest.param(hook, marks=pytest.mark.thorough)
        for hook in NEEDED_BY
    ],
)
def test_what_needs_a_moved_hook_is_skipped_and_the_user_is_not_blamed(workspace, renamed, hook):
    renamed(hook)
    workspace.write("a.py", SCRIPT)
    done = workspace.run(*NEEDED_BY[hook], "--suite", "a.py", code=2)
    said = " ".join((done.stdout + done.stderr).split())
    assert f"has moved the hook `{hook}`" in said and "fail" not in said


def test_only_one_file_knows_jaxs_private_modules():
    sources = (path for folder in ("jaxperf", "benchmarks") for path in (REPOSITORY / folder).rglob("*.py"))
    knowing = {Path(path).name for path in sources if re.search(r"jax\._src|/jax/core/", path.read_text())}
    assert knowing == {"jax_internals.py", "bridge.py"}
