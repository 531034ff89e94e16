"""Targets beyond a bare release, from packages that the tests make."""

import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from conftest import make_wheel

from jaxperf.options import Options
from jaxperf.targets.environments import recipes
from jaxperf.targets.environments.build import site_packages
from jaxperf.targets.preparing import prepare
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.versions.catalogue import catalogue

PROJECT = """
    [build-system]
    requires = ["hatchling"]
    build-backend = "hatchling.build"
    [project]
    name = "mylib"
    version = "1"
"""


def infos(*texts, **options):
    with ExitStack() as leases:
        return [target.info for target in prepare(SpecReader(Options(**options)).specs(*texts), leases)]


@pytest.fixture
def marked_jax(python_of):
    """The files and requirements of a real jax, with a mark that shows which copy was loaded."""
    target = python_of("0.4.31")
    root = site_packages(target.python.parents[1])
    files = {str(path.relative_to(root)): path.read_text() for path in root.glob("jax/**/*.py")}
    files["jax/__init__.py"] += "\nMARK = 3\n"
    return files, [f"{name}=={pin}" for name, pin in target.info.packages.items() if name != "jax"]


def test_the_true_jaxlib_is_used_when_find_links_has_it(links):
    release = catalogue().find("0.4.10")
    links.mkdir()
    assert recipes.release_recipe(release, "3.11").bridged
    make_wheel(links, "jaxlib", "0.4.10", {})
    recipe = recipes.release_recipe(release, "3.11")
    assert (recipe.bridged, recipe.pins["jaxlib"]) == (False, "0.4.10")


def test_a_bridged_release_reports_its_real_jaxlib(in_release):
    code = "import jax, jaxlib; print(jax.__version__, jaxlib.version.__version__, jax.numpy.arange(4).sum())"
    assert in_release("0.4.8", code).split() == ["0.4.8", "0.4.13", "6"]


def test_a_process_that_loaded_another_jax_refuses_to_measure(python_of):
    old, new = python_of("0.4.8"), python_of("0.4.9")
    code = "from jaxperf.probe import identity; identity.verify()"
    done = subprocess.run([new.python, "-c", code], env=old.variables, capture_output=True, text=True)
    assert "Asked for jax 0.4.8, but loaded 0.4.9" in done.stderr


def test_an_extra_is_held_at_one_version_where_one_fits(links, python_of):
    make_wheel(links, "jaxperftestlib", "1", {"jaxperftestlib/__init__.py": ""}, ["jax"])
    make_wheel(links, "jaxperftestlib", "2", {"jaxperftestlib/__init__.py": ""}, ["jax>=0.4.9"])
    sides = infos("0.4.8", "0.4.9", extras=("jaxperftestlib",))
    assert [(s.jax, s.packages["jaxperftestlib"]) for s in sides] == [("0.4.8", "1"), ("0.4.9", "1")]
    assert not list(site_packages(python_of("0.4.8").python.parents[1]).glob("jaxperftestlib*"))


@pytest.mark.thorough
def test_an_extra_that_breaks_on_the_newer_jax_differs_between_the_sides(links):
    breaks = {"jaxperftestold/__init__.py": "import jax; assert jax.__version__ == '0.4.8'"}
    make_wheel(links, "jaxperftestold", "1", breaks, ["jax"])
    make_wheel(links, "jaxperftestold", "2", {"jaxperftestold/__init__.py": ""}, ["jax>=0.4.9"])
    assert [s.packages["jaxperftestold"] for s in infos("0.4.8", "0.4.9", extras=("jaxperftestold",))] == [
        "1",
        "2",
    ]


def test_an_extra_never_moves_the_pins_of_jax(workspace):
    errors = workspace.run("compare", "0.4.8", "0.4.8", "--with", "numpy>=2", code=2).stderr
    assert "No version of numpy fits jax 0.4.8" in errors


def test_a_revision_of_a_library_against_its_working_folder(workspace):
    workspace.write("pyproject.toml", PROJECT)
    workspace.write("mylib/__init__.py", "COST = 1")
    workspace.write("bench.py", "import mylib\ndef track_cost(): return mylib.COST")
    workspace.git("init", "-b", "main")
    workspace.git("add", ".")
    workspace.git("commit", "-m", "start")
    workspace.write("mylib/__init__.py", "COST = 5")
    words = ("--suite", "bench.py", "--base-with", "main", "--head-with", ".")
    row = workspace.results("0.4.8", "0.4.8", *words, code=1)["bench.track_cost"]
    assert (row["base"], row["head"]) == (1, 5)
    assert workspace.git("status", "--short", "mylib") == "M mylib/__init__.py"


@pytest.mark.thorough
def test_an_existing_python_is_measured_and_left_as_it_was(workspace, python_of):
    environment = python_of("0.4.31").python.parents[1]
    before = sorted(environment.rglob("*"))
    workspace.write("b.py", "import jax\ndef track_patch(): return jax.__version_info__[2]")
    found = workspace.json("compare", f"python:{environment}", "0.4.8", "--suite", "b.py")
    assert (found["base"]["jax"], found["base"]["release"], found["results"][0]["base"]) == (
        "0.4.31",
        None,
        31,
    )
    assert sorted(environment.rglob("*")) == before


@pytest.mark.thorough
def test_a_local_wheel_against_a_nightly(workspace, marked_jax):
    files, requires = marked_jax
    wheel = make_wheel(workspace.path / "dist", "jax", "0.4.31", files, requires)
    files["jax/__init__.py"] += "MARK = 1\n"
    nightly = make_wheel(workspace.path / "index/jax", "jax", "9.0.0.dev1", files, requires)
    workspace.write("index/jax/index.html", f'<a href="{nightly.name}">{nightly.name}</a>')
    workspace.write("b.py", "import jax\ndef track_mark(): return jax.MARK")
    index = (workspace.path / "index").as_uri()
    found = workspace.json("compare", wheel, "nightly", "--nightly-index", index, "--suite", "b.py")
    assert (found["results"][0]["base"], found["results"][0]["head"]) == (3, 1)
    assert (found["head"]["jax"], found["head"]["release"]) == ("9.0.0.dev1", None)
    assert str(workspace.path) not in json.dumps([found["base"], found["head"]])


def test_an_explicit_pair_gets_that_jaxlib():
    recipe = recipes.pair_recipe(catalogue().find("0.4.31"), "0.4.30", "3.11")
    assert (recipe.pins["jax"], recipe.pins["jaxlib"], recipe.bridged) == ("0.4.31", "0.4.30", False)


def test_the_gpu_recipe_adds_the_matching_plugin_and_moves_nothing():
    release = catalogue().find("0.4.31")
    plain = recipes.release_recipe(release, "3.11")
    pins = recipes.with_cuda(plain, release).pins
    assert pins["jax-cuda12-plugin"] == "0.4.31"
    assert plain.pins.items() <= pins.items()


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="needs a machine without a GPU")
def test_a_missing_gpu_is_an_error_and_no_fallback(workspace, python_of):
    target = f"python:{python_of('0.4.31').python}"
    errors = workspace.run("compare", target, target, "--device", "gpu", code=2).stderr
    assert "cannot start the gpu device" in errors


def test_workers_do_not_claim_all_gpu_memory(python_of):
    assert python_of("0.4.8").variables["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
