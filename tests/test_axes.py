"""Searches and histories along a library's releases, a project's commits, and the packages of two environments."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import make_wheel

from jaxperf.records import store
from jaxperf.records.model import Result
from jaxperf.search.axes.environments import Environments, groups_in_order, must_come_along
from jaxperf.search.bisection import Finding
from jaxperf.targets.environments import build
from jaxperf.targets.environments.installed import Inventory, distributions_in
from jaxperf.targets.spec import Installed, Spec

JAX = "0.4.31"
SUITE = "import jaxperfcost\ndef track_cost(): return jaxperfcost.COST"
PROJECT = """
    [build-system]
    requires = ["flit_core"]
    build-backend = "flit_core.buildapi"
    [project]
    name = "jaxperfcost"
    version = "1"
    description = ""
    dependencies = ["jax==0.4.33"]
"""


def publish(folder, name, version, code="", requires=()):
    return make_wheel(folder, name, version, {f"{name}/__init__.py": code}, requires)


@pytest.fixture
def project(workspace):
    """A repository whose working folder, beside the suite, holds none of the costs that its commits have."""
    workspace.git("init", "-b", "main")
    workspace.write("pyproject.toml", PROJECT)
    hashes = []
    for number, code in enumerate(["COST = 1", "COST = (", "COST = 1 ", "COST = 20"]):
        workspace.write("jaxperfcost/__init__.py", code)
        workspace.git("add", ".")
        workspace.git("commit", "-m", f"Change {number} (#{number})")
        hashes.append(workspace.git("rev-parse", "HEAD"))
    workspace.write("jaxperfcost/__init__.py", "COST = 7")
    workspace.write("b.py", f"import sys\nsys.path.insert(0, {str(workspace.path)!r})\n{SUITE}")
    return hashes


def test_a_project_is_bisected_past_a_broken_commit_and_its_history_is_drawn(workspace, project):
    words = ("--repo", ".", "--jax", JAX, "--suite", "b.py")
    found = workspace.json("bisect", "git:main~3", "git:main", *words)
    (step,) = found["steps"]
    assert [step[key] for key in ("package", "before", "after", "commit", "pull_request")] == [
        "jaxperfcost",
        *project[2:],
        project[3],
        3,
    ]
    assert "jaxperfcost asks for jax==0.4.33. That pin is set aside for jax 0.4.31." in found["good"]["notes"]

    history = workspace.json("run", "git:main~3..main", *words, "--rounds", 1, "--machine", "m")
    short = [name[:10] for name in project]
    assert {point["release"]: point["value"] for point in history["points"]} == pytest.approx(
        {short[0]: 1, short[2]: 1, short[3]: 20}
    )
    assert list(history["left_out"]) == [short[1]]
    assert {record.format for record in store.load_all(workspace.path, "sweep")} == {4}
    workspace.run("publish")
    (page,) = workspace.path.glob(".asv/html/*/benchmarks/*.html")
    assert "by jaxperfcost commit" in page.read_text()
    assert (
        f"jaxperf compare git:{short[2]} git:{short[3]} -b b.track_cost --suite b.py --jax {JAX} --repo ."
        in page.read_text()
    )
    assert workspace.git("status", "--short", "jaxperfcost", "pyproject.toml") == "M jaxperfcost/__init__.py"
    assert workspace.git("worktree", "list").count("\n") == 0


def test_a_librarys_release_is_found_with_its_dependency_held_still_and_then_its_commit(
    workspace, links, project
):
    for version in ("1", "2"):
        publish(links, "jaxperfhelper", version)
    for version, cost, needs in (("1.0", 1, ""), ("1.1", 1, ""), ("2.0", 20, "<2")):
        publish(links, "jaxperfcost", version, f"COST = {cost}", [f"jaxperfhelper{needs}"])
    workspace.git("tag", "v1.1", project[2])
    workspace.git("tag", "jaxperfcost-2.0", project[3])
    found = workspace.json(
        "bisect", "jaxperfcost==1.0", "jaxperfcost==2.0", "--jax", JAX, "--suite", "b.py", "--repo", "."
    )
    (step,) = found["steps"]
    assert [step[key] for key in ("package", "before", "after", "cause", "commit")] == [
        "jaxperfcost",
        "1.1",
        "2.0",
        "dependency",
        project[3],
    ]
    assert [found[end]["packages"]["jaxperfhelper"] for end in ("good", "bad")] == ["1", "1"]


def test_a_library_history_says_where_a_dependency_could_not_be_held(workspace, links):
    for version in ("1", "2"):
        publish(links, "jaxperfhelper", version)
        publish(links, "jaxperfcost", version, "COST = 1", [f"jaxperfhelper=={version}"])
    workspace.write("b.py", SUITE)
    done = workspace.run("run", "jaxperfcost==1..2", "--jax", JAX, "--suite", "b.py", "--rounds", 1)
    assert "jaxperfcost==2 could not keep the same jaxperfhelper." in done.stdout


@pytest.mark.thorough
def test_numpy_can_be_the_axis(workspace):
    workspace.write("b.py", "import numpy\ndef track_patch(): return int(numpy.__version__[-1])")
    found = workspace.json("run", "numpy==2.0.2", "--jax", JAX, "--suite", "b.py", "--rounds", 1)
    assert [point["value"] for point in found["points"]] == [2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("jaxperfnothing==1", "jaxperfnothing==2"), "no package called jaxperfnothing"),
        (
            ("jaxperfcost==2", "jaxperfcost==1"),
            "the range is empty. Give the older release first: jaxperfcost==1, then jaxperfcost==2",
        ),
        (("jaxperfcost==1", "jaxperfcost==1.0"), "the range is empty"),
        (("jaxperfcost==1", "jaxperfcost==1.5"), "nearest: jaxperfcost==1 and jaxperfcost==2"),
        (
            ("jaxperfcost==1", "jaxperfcost==2"),
            r"Try jaxperfcost==2 with --jax 0.4.33, or jaxperfcost==1 with --jax 0.4.31",
        ),
        (("jaxperfcost==0", "jaxperfcost==1"), "does not import there: AttributeError"),
        (("0.4.8", "0.4.9"), "--jax names the JAX under a library"),
        (("jaxperfcost==1", "jaxperfcost==2", "--python", "3.13"), "Choose --python 3.11"),
    ],
)
def test_a_range_that_cannot_be_searched_says_what_would_work(workspace, links, words, message):
    publish(links, "jaxperfcost", "0", "import jax; jax.no_such_thing")
    publish(links, "jaxperfcost", "1", requires=["jax"])
    publish(links, "jaxperfcost", "2", requires=["jax==0.4.33"])
    assert message in workspace.run("bisect", *words, "--jax", JAX, code=2).stderr


@pytest.fixture
def environment(workspace, python_of):
    """Makes a virtual environment with these wheels, on top of a cached JAX."""

    def make(name, wheels):
        folder = workspace.path / name
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        build.install(
            {wheel.name.partition("-")[0]: wheel.as_uri() for wheel in wheels}, folder / "bin/python", name
        )
        below = build.site_packages(python_of(JAX).python.parents[1])
        (build.site_packages(folder) / "below.pth").write_text(
            f"import site; site.addsitedir({str(below)!r})"
        )
        return folder

    return make


def snapshot(*folders):
    return {path: path.lstat().st_mtime_ns for folder in folders for path in folder.rglob("*")}


def test_the_guilty_package_is_found_among_those_that_differ_and_then_its_release(
    workspace, links, environment
):
    publish(links, "jaxperfcost", "2", "COST = 20")
    sides = []
    for name, version, cost in (("old", "1", 1), ("new", "3", 20)):
        wheels = [
            publish(workspace.path / "unpublished", other, version) for other in ("aa", "bb", "yy", "zz")
        ]
        sides.append(
            environment(
                name, [*wheels, publish(links, "jaxperfcost", version, f"COST = {cost}", [f"zz>={version}"])]
            )
        )
    workspace.write("b.py", SUITE)
    before = snapshot(*sides)
    (step,) = workspace.json("bisect", "python:old", "python:new", "--suite", "b.py")["steps"]
    assert [step[key] for key in ("package", "before", "after", "cause")] == [
        "jaxperfcost",
        "1",
        "2",
        "dependency",
    ]
    assert snapshot(*sides) == before


@pytest.mark.thorough
def test_packages_that_only_run_together_are_named_together_without_bystanders(workspace, environment):
    for name, version, cost in (("old", "1", 1), ("new", "2", 20)):
        codes = {
            "jaxperfcost": f"from zz import COST, VERSION\nassert VERSION == {version}",
            "mm": "",
            "zz": f"COST, VERSION = {cost}, {version}",
        }
        environment(
            name,
            [publish(workspace.path / "wheels", package, version, code) for package, code in codes.items()],
        )
    workspace.write("b.py", SUITE)
    (step,) = workspace.json("bisect", "python:old", "python:new", "--suite", "b.py")["steps"]
    assert [step[key] for key in ("package", "before", "after")] == ["jaxperfcost, zz", "1, 1", "2, 2"]


def test_packages_move_in_an_order_that_keeps_their_requirements_met(tmp_path):
    def inventory(version, requirements):
        for name, lines in requirements.items():
            Path(folder := tmp_path / version / f"{name}-{version}.dist-info").mkdir(parents=True)
            needs = "".join(f"Requires-Dist: {line}\n" for line in lines)
            (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}")
        return Inventory("3.11", tmp_path, distributions_in(tmp_path / version))

    old = inventory("1", {"a": [], "b": ["c==1"], "c": [], "jax": [], "jaxlib": [], "z": []})
    new = inventory(
        "2", {"a": ["z>=2"], "b": ["c==2"], "c": [], "jax": [], "jaxlib": [], "z": ["a; extra == 'x'"]}
    )
    groups = groups_in_order(must_come_along(old, new))
    assert json.dumps(list(map(sorted, groups))) == '[["z"], ["a"], ["b", "c"], ["jax", "jaxlib"]]'


@pytest.mark.parametrize(
    ("without", "words"), [("same", "must move together"), ("unsure", "undecided whether it needs a.")]
)
def test_a_package_is_not_said_to_be_needed_on_an_undecided_trial(tmp_path, without, words):
    needs = {name: frozenset(name) for name in "ab"}
    ends = [Spec(name, Installed(tmp_path / name, name)) for name in ("old", "new")]
    packages = Inventory("3.11", tmp_path, {})
    axis = Environments(None, None, [], ends, packages, packages, needs, list(needs.values()))
    axis.specs = [ends[0], *(axis._mixture(moved, moved) for moved in ("", "a", "ab")), ends[1]]
    change = Result("simulated", "slower", "seconds", 3)

    def compare(base, head):
        return change if head.jax == axis.specs[3].jax else Result("simulated", without, "seconds", 1.05)

    named = axis.finer(SimpleNamespace(compare=compare), Finding(2, 3, change))
    assert named.info.package == "a, b"
    assert words in named.verdict.detail
