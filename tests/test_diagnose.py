"""`bisect` and `explain` on real releases, with slowdowns that the tests plant."""

import gzip
import json
import shutil
import signal
import textwrap

import pytest
from conftest import PATCH

from jaxperf.explain import compiled_code
from jaxperf.explain.phases import moved_most
from jaxperf.explain.settings import flips_between
from jaxperf.records.model import BenchmarkInfo, Result
from jaxperf.suites.case import Case
from jaxperf.targets.environments.build import site_packages

BY_PATCH = PATCH + "def track_cost():\n    return {costs}[PATCH]"


def steps(found):
    return [(step["before"], step["after"], step["exact"]) for step in found["steps"]]


def test_an_interrupted_search_resumes_and_names_the_release(workspace):
    workspace.write("b.py", BY_PATCH.format(costs={8: 1, 9: 1, 10: 4}))
    words = ("bisect", "0.4.8", "0.4.10", "--suite", "b.py")
    first = workspace.start(*words)
    assert any("2 candidates left" in line for line in first.stderr)
    first.send_signal(signal.SIGKILL)
    first.communicate()
    done = workspace.run(*words, "--json", "-")
    found = json.loads(done.stdout)
    assert "Resuming" in done.stderr and "Found a step in b.track_cost: 0.4.9 -> 0.4.10" in done.stderr
    assert steps(found) == [("0.4.9", "0.4.10", True)]
    assert [found["steps"][0][key] for key in ("ratio", "commit", "cause")] == [pytest.approx(4), None, "jax"]


@pytest.mark.thorough
def test_only_a_scan_sees_a_regression_that_was_fixed(workspace):
    workspace.write("b.py", BY_PATCH.format(costs={8: 1, 9: 4, 10: 1}))
    assert "do not differ" in workspace.run("bisect", "0.4.8", "0.4.10", "--suite", "b.py").stdout
    found = workspace.json("bisect", "0.4.8", "0.4.10", "--suite", "b.py", "--scan")
    assert steps(found) == [("0.4.8", "0.4.9", True), ("0.4.9", "0.4.10", True)]
    assert found["steps"][0]["fixed_in"] == "0.4.10"


def test_a_release_that_cannot_run_leaves_a_range(workspace):
    workspace.write("b.py", BY_PATCH.format(costs={8: 1, 10: 4}))
    found = workspace.json("bisect", "0.4.8", "0.4.10", "--suite", "b.py")
    assert steps(found) == [("0.4.8", "0.4.10", False)]
    assert found["steps"][0]["stepped_round"] == ["0.4.9"]


def test_reversed_ends_are_refused(workspace):
    assert "older release first" in workspace.run("bisect", "0.4.9", "0.4.8", code=2).stderr


@pytest.fixture
def history(workspace, python_of):
    """Makes a repository of the real jax 0.4.31, tagged as two releases, with a commit for each line given."""

    def make(*lines, last_release="0.4.31"):
        workspace.git("init", "clone")
        hashes = []
        for number, line in enumerate(lines):
            release = last_release if number == len(lines) - 1 else "0.4.31"
            source = site_packages(python_of(release).python.parents[1]) / "jax"
            if not number or release != "0.4.31":
                shutil.rmtree(workspace.path / "clone/jax", ignore_errors=True)
                shutil.copytree(
                    source, workspace.path / "clone/jax", ignore=shutil.ignore_patterns("__pycache__")
                )
            workspace.write(
                "clone/jax/__init__.py", f"{(source / '__init__.py').read_text()}\n{line}\n".encode()
            )
            workspace.write("clone/third_party/xla/workspace.bzl", f'XLA_COMMIT = "{str(number) * 40}"')
            workspace.git("-C", "clone", "add", ".")
            workspace.git("-C", "clone", "commit", "-m", f"Merge pull request #{100 + number} from <b>x")
            hashes.append(workspace.git("-C", "clone", "rev-parse", "HEAD"))
        workspace.git("-C", "clone", "tag", "jax-v0.4.31", hashes[0])
        workspace.git("-C", "clone", "tag", "jax-v0.4.33")
        return hashes

    return make


def culprit(workspace, value):
    workspace.write("b.py", f"import jax, jaxlib, numpy\ndef track_cost():\n    return {value}")
    (step,) = workspace.json("bisect", "0.4.31", "0.4.33", "--suite", "b.py", "--jax-repo", "clone")["steps"]
    return step


def test_the_guilty_commit_is_named(workspace, history):
    hashes = history("# cheap", "# costly", "# costly still")
    # It reads JAX's text, as importing JAX would take most of the test's time.
    source = """
        import importlib.util, pathlib
        text = pathlib.Path(importlib.util.find_spec("jax").origin).read_text()
        def track_cost():
            return 40 if "# costly" in text or ("# cheap" not in text and PATCH == 33) else 1
    """
    workspace.write("b.py", PATCH + textwrap.dedent(source))
    (step,) = workspace.json("bisect", "0.4.31", "0.4.33", "--suite", "b.py", "--jax-repo", "clone")["steps"]
    assert (step["cause"], step["commit"], step["pull_request"]) == ("jax", hashes[1], 101)


@pytest.mark.thorough
def test_the_commit_with_the_planted_slowdown_is_named_past_a_broken_one(workspace, history):
    hashes = history("COST = 1", "raise ImportError", "COST = 1 ", "COST = 40")
    step = culprit(workspace, "getattr(jax, 'COST', 1 if jax.__version__ == '0.4.31' else 40)")
    assert (step["cause"], step["commit"], step["pull_request"]) == ("jax", hashes[3], 103)
    assert workspace.git("-C", "clone", "status", "--short") == ""


@pytest.mark.thorough
def test_a_change_in_jaxlib_blames_no_commit(workspace, history):
    history("", "", last_release="0.4.33")
    step = culprit(workspace, "1 if jaxlib.version.__version__ == '0.4.31' else 40")
    assert (step["cause"], step["commit"], step["xla_range"]) == ("jaxlib", None, ["0" * 40, "1" * 40])


@pytest.mark.thorough
def test_a_change_in_numpy_is_blamed_on_neither(workspace, history):
    history("", "", last_release="0.4.33")
    step = culprit(workspace, "1 if numpy.__version__ == '2.0.1' else 40")
    assert (step["cause"], step["commit"]) == ("dependency", None)


def test_a_revision_is_never_taken_for_an_option(workspace, history):
    history("")
    errors = workspace.run("compare", "git:--output=x", "0.4.8", "--jax-repo", "clone", code=2).stderr
    assert "no revision '--output=x'" in errors
    assert (
        "neither a folder nor a git URL"
        in workspace.run("bisect", "0.4.8", "0.4.9", "--jax-repo=--x", code=2).stderr
    )


@pytest.mark.thorough
def test_explain_names_the_phase_and_the_setting_that_helps(workspace):
    program = """
        import os, time
        import jax, jax.numpy as jnp
        SLOW = jax.__version__ == "0.4.33" and "thunk_runtime=false" not in os.environ.get("XLA_FLAGS", "")

        def planted():
            end = time.thread_time() + 0.6 * SLOW
            while time.thread_time() < end:
                pass

        def setup():
            return (jnp.ones(4),)

        @jax.jit
        def run(x):
            planted()
            return jnp.sin(x) if SLOW else x + 1
    """
    workspace.write("p.py", program)
    found = workspace.json(
        "explain", "0.4.31", "0.4.33", "--suite", "p.py", "-b", "first", "--max-pairs", 6, "--out", "o"
    )
    assert (found["name"], found["phase"]) == ("p.first_call", "trace")
    assert [way["setting"] for way in found["workarounds"]] == ["--xla_cpu_use_thunk_runtime=false"]
    assert "p.py:planted" in [growth["function"] for growth in found["evidence"]["functions"]]
    assert (found["lines"][0]["file"], found["lines"][0]["line"]) in (("p.py", 8), ("p.py", 9))
    assert "sine" in (workspace.path / "o/hlo.diff").read_text()
    assert json.loads(gzip.decompress((workspace.path / "o/head.trace.json.gz").read_bytes()))["traceEvents"]
    assert (
        "jaxperf compare 0.4.31 0.4.33 -b p.first_call --suite p.py"
        in (workspace.path / "o/report.md").read_text()
    )


def test_generated_names_make_no_difference():
    old = "ENTRY %main.4 (Arg_0.1: f32[4]) -> f32[4] {\n"
    old += '  ROOT %sine.3 = f32[4]{0} sine(f32[4]{0} %Arg_0.1), metadata={op_name="a{}"}'
    new = "ENTRY %main.1 (x.1: f32[4]) -> f32[4] {\n  ROOT %sin.1 = f32[4]{0} sine(%x.1)"
    assert compiled_code.diff("hlo", old, new) == ""
    assert "cosine" in compiled_code.diff("hlo", old, new.replace(" sine", " cosine"))
    assert (
        compiled_code.diff("jaxpr", "let b:f32[] = sin a\n in (b,)", "let cd:f32[] = sin e\n in (cd,)") == ""
    )
    assert "cos" in compiled_code.diff("jaxpr", "b:f32[] = sin a", "b:f32[] = cos a")


def test_only_defaults_that_flipped_in_between_and_can_still_be_undone_are_tried():
    assert [flip.since for flip in flips_between("0.7.2", "0.8.0")] == ["0.8.0"]
    assert [flip.since for flip in flips_between("0.7.2", "0.10.0")] == ["0.9.1"]


@pytest.mark.parametrize(("harnessed", "phase"), [(True, "memory"), (False, None)])
def test_only_the_harnesss_bytes_are_known_to_be_memory_where_the_peak_stays(harnessed, phase):
    case = Case(BenchmarkInfo("b", "bytes", "1"), harnessed=harnessed)
    assert moved_most(case, Result("b", "slower", "bytes"), [Result("memory", "same", "bytes")]) == phase
