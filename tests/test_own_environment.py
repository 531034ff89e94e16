"""Programs and functions as targets, and the environment that the user is working in."""

import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, make_wheel

import jaxperf
from jaxperf.targets.current import borrowed
from jaxperf.targets.environments.build import site_packages
from jaxperf.targets.environments.installed import distributions_in, inventory
from jaxperf.targets.imports import imported_by

SCRIPT = """
    import time
    import jax, jax.numpy as jnp
    from helper import PAUSE
    {padding}
    @jax.jit
    def update(w):
        return jnp.sort(w) + 1
    w = jnp.ones(20_000)
    for _ in range(30):
        w = update(w)
        time.sleep(PAUSE)
    print(w[0])
"""
WAYS = """
    import time
    import jax, jax.numpy as jnp
    x = jnp.ones(4)
    def slow(x, *, scale): return time.sleep(0.008) or x * scale
    quick = jax.jit(lambda x: x * 2, donate_argnums=0)
    def uncalled(x): return time.sleep(0.002) or x * 2
    def lacking(y): return y
    if __name__ == "__main__":
        slow(x, scale=2), quick(x + 0)
"""


@pytest.fixture
def active(tmp_path_factory, python_of, monkeypatch):
    """An activated environment of the user's, with jax 0.4.33."""
    python, folder = python_of("0.4.33").python, tmp_path_factory.mktemp("venv")
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (site_packages(folder) / "jax.pth").write_text(str(site_packages(python.parents[1])))
    monkeypatch.setenv("VIRTUAL_ENV", str(folder))
    return folder


def install(environment, *words):
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--no-deps", "-p", environment, *words], check=True)


def test_two_scripts_run_with_their_own_helpers_and_are_matched_by_name(workspace, active):
    for folder, pause, padding in (("old", 0.001, ""), ("new", 0.02, "\n    for _ in range(3): pass\n")):
        workspace.write(f"{folder}/train.py", SCRIPT.format(padding=padding))
        workspace.write(f"{folder}/helper.py", f"PAUSE = {pause}")
    words = ("-b", r"step|jit\(|memory", "--threshold", 1.5, "--watch", 0)
    done = workspace.run("compare", "old/train.py", "new/train.py", *words, code=1)
    assert "train.step: slower" in done.stderr and "train.jit(update): same" in done.stderr
    assert "Using your own environment" in done.stderr
    assert "They compute the same results." in done.stdout


@pytest.mark.thorough
def test_two_functions_get_the_files_arguments_and_three_are_ranked(workspace, active, monkeypatch):
    workspace.write("ways.py", WAYS)
    monkeypatch.chdir(workspace.path)
    (result,) = jaxperf.compare("ways.py:quick", "ways.py:slow", jaxperf.Options(watch=0)).results
    assert (result.name, result.verdict, result.outputs_differ) == (
        "ways.quick_vs_slow.steady_call",
        "slower",
        False,
    )
    ways = (f"ways.py:{name}" for name in ("slow", "quick", "uncalled"))
    found = workspace.json("compare", *ways, "--watch", 0)
    assert [found["fastest"]["label"], *(row["name"] for row in found["ranking"])] == [
        f"ways.py:{name}" for name in ("quick", "uncalled", "slow")
    ]
    assert (
        "never calls lacking" in workspace.run("compare", "ways.py:quick", "ways.py:lacking", code=2).stdout
    )


def test_one_program_is_explained_and_recorded_with_no_target(workspace, active):
    workspace.write("a.py", "import time\ntime.sleep(0.1)")
    found = workspace.json("explain", "a.py")
    assert (found["target"]["jax"], found["lines"][0]["line"]) == ("0.4.33", 2)
    (point,) = workspace.json("run", "current", "--suite", "a.py", "-b", "total", "--rounds", 1)["points"]
    assert (point["release"], point["value"] > 0.1) == ("0.4.33", True)


def test_another_release_borrows_the_imported_packages_at_their_versions(workspace, active, links):
    for version in (1, 2):
        make_wheel(links, "jaxperftest_cost", version, {"othername/__init__.py": f"COST = {version}"})
    install(active, "jaxperftest-cost==1", make_wheel(links, "jaxperftest_unused", 1, {"unused.py": ""}))
    workspace.write("helper.py", "from othername import COST")
    workspace.write("b.py", "import helper\ndef track_cost(): return helper.COST")
    found = workspace.json("compare", "current", "0.4.31", "--suite", "b.py")
    assert [found["results"][0][side] for side in ("base", "head")] == [1, 1]
    assert "jaxperftest-unused" not in found["head"]["packages"]


def test_a_notebook_on_another_release_gets_none_of_the_active_environments_packages(workspace, active):
    (site_packages(active) / "only_here.py").write_text("")
    cell = "import importlib.util\nassert not importlib.util.find_spec('only_here')\n%time 1"
    workspace.write("n.py", cell)
    assert "it fails" not in workspace.run("compare", "0.4.31", "0.4.31", "--suite", "n.py", "--list").stderr


def test_packages_are_found_by_their_files_also_in_a_namespace_or_an_editable_folder(
    workspace, active, links
):
    for name in "ab":
        make_wheel(links, f"space_{name}", 1, {f"space/{name}/__init__.py": ""})
    install(active, "space-a", "space-b")
    workspace.write("project/src/mine/__init__.py", "")
    info = site_packages(active) / "my_project-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my-project\nVersion: 1\n")
    address = (workspace.path / "project").as_uri()
    (info / "direct_url.json").write_text(f'{{"url": "{address}", "dir_info": {{"editable": true}}}}')
    program = workspace.write(
        "a.py", "import os, jax.numpy, absent\nfrom space import b\ndef f():\n import mine.x"
    )
    assert borrowed(inventory(active / "bin/python"), imported_by(program)) == [
        str(workspace.path / "project"),
        "space-b",
    ]


@pytest.mark.parametrize(
    ("file", "counts"),
    [("single.py", True), ("python/space/part/a.py", True), ("mine/native.so", True), ("log.json", False)],
)
def test_an_editable_project_counts_with_its_code_wherever_that_lies(workspace, file, counts):
    address = (workspace.path / "project").as_uri()
    workspace.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    origin = f'{{"url": "{address}", "dir_info": {{"editable": true}}}}'
    workspace.write("site/mine-1.dist-info/direct_url.json", origin)
    contents = set()
    for text in ("1", "22"):
        workspace.write(f"project/{file}", text)
        contents.add(distributions_in(workspace.path / "site")["mine"].content)
    assert len(contents) == 1 + counts


def test_a_gate_with_no_pins_runs_in_the_active_environment(workspace, active):
    workspace.git("init", "-b", "main")
    workspace.write("benchmarks/b.py", "import lib\ndef track_cost(): return lib.COST")
    workspace.write("lib.py", "COST = 1")
    workspace.git("add", ".")
    workspace.git("commit", "-m", "start")
    workspace.write("lib.py", "COST = 20")
    found = workspace.json("gate", code=1)
    assert (found["head"]["jax"], found["results"][0]["ratio"]) == ("0.4.33", pytest.approx(20))


def test_all_missing_packages_are_named_at_once(workspace):
    workspace.write("a.py", "import json, nosuchone\nimport nosuchtwo.part")
    said = workspace.run("compare", "0.4.33", "0.4.33", "--suite", "a.py", code=2).stdout
    assert "--with nosuchone --with nosuchtwo" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("a.py", "0.4.33"), "--jax 0.4.33"),
        (("a.py", "b.py"), "cannot be matched"),
        (("a.py", "a.py", "--suite", "b.py"), "Leave out --suite"),
        (("0.4.31", "0.4.33", "--suite", "a.py", "--suite", "b.py"), "jaxperf compare a.py b.py"),
        (("0.4.31", "0.4.33", "0.4.34"), "Only programs can be ranked"),
        (("a.py", "a.py"), "Activate one"),
    ],
)
def test_bad_usage_is_refused_with_the_next_step(workspace, words, message):
    workspace.write("a.py", "print(1)")
    workspace.write("b.py", "def run(): pass")
    nowhere = {"VIRTUAL_ENV": "", "CONDA_PREFIX": "", "PATH": str(BIN)}
    assert message in workspace.run("compare", *words, code=2, env=nowhere).stderr


@pytest.mark.thorough
def test_an_environment_without_bytecode_stays_so_and_its_later_processes_find_some(workspace, active):
    real = Path((site_packages(active) / "jax.pth").read_text())
    ignored = shutil.ignore_patterns("__pycache__")
    for folder in (real / "jax", *real.glob("jax-*.dist-info")):
        shutil.copytree(folder, site_packages(active) / folder.name, ignore=ignored)
    workspace.write("b.py", "import os, jax\ndef track_cached(): return 1 + os.path.exists(jax.__cached__)")
    (point,) = workspace.json("run", "current", "--suite", "b.py", "--rounds", 1)["points"]
    assert point["value"] == 2 and not any(active.rglob("*.pyc"))
