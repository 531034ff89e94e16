"""The gate in the repositories that people have: with hooks, worktrees, untracked files, and parts missing."""

import fcntl
import json
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack

import pytest
from conftest import BIN, Workspace, make_wheel

from jaxperf.files import locked
from jaxperf.probe import edits
from jaxperf.suites.revisions import edits_for
from jaxperf.suites.suite import open_suite
from jaxperf.targets.environments import local_packages
from jaxperf.targets.revisions.pins import sources_of
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Released, Revision, Spec
from jaxperf.targets.versions.commits import Repository

BENCHMARK = "from lib import cost\ndef track_cost(): return cost()\n"
PACKAGE = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "{}"
version = "1"
dependencies = {}
"""


def costing(value):
    return f"def cost(): return {value}\n"


def commit(workspace, files):
    for name, text in files.items():
        workspace.write(name, text)
    workspace.git("add", ".")
    workspace.git("commit", "--allow-empty", "-m", "Change")


@pytest.fixture
def start(workspace):
    def with_files(files=None, branch="main"):
        workspace.git("init", "-b", branch)
        usual = {"requirements.txt": "jax==0.4.33", "benchmarks/b.py": BENCHMARK, "lib.py": costing(1)}
        commit(workspace, usual | (files or {}))
        workspace.git("checkout", "-b", "work")

    return with_files


def values(workspace, *words, code=1):
    return [(one["base"], one["head"]) for one in workspace.json("gate", *words, code=code)["results"]]


def clone_of(workspace, folder, *options):
    workspace.git("clone", *options, workspace.path.as_uri(), str(folder))
    return Workspace(folder)


def add_hook(workspace, name):
    workspace.write(f".git/hooks/{name}", f"#!/bin/sh\nexec {BIN}/jaxperf gate\n").chmod(0o755)


def test_as_a_pre_commit_hook_it_leaves_the_commit_alone_though_the_program_calls_git(start, workspace):
    calls_git = (
        "import os, tempfile\nos.system(f'cd {tempfile.mkdtemp()}; git init -q; git read-tree --empty')\n"
    )
    start({"lib.py": calls_git + costing(1)})
    commit(workspace, {"feature.py": "NAME = 1"})
    add_hook(workspace, "pre-commit")
    workspace.write("feature.py", "NAME = 2")
    workspace.git("commit", "-am", "Edit")
    assert workspace.git("diff", "--name-status", "HEAD~1", "HEAD") == "M\tfeature.py"
    assert workspace.git("show", "HEAD:feature.py") == "NAME = 2"


def test_as_a_pre_push_hook_in_a_worktree_it_stops_a_slower_change_and_leaves_the_branch(
    start, workspace, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("beside")
    start()
    workspace.git("init", "--bare", str(elsewhere / "remote"))
    workspace.git("worktree", "add", "-b", "other", str(elsewhere / "tree"))
    commit(tree := Workspace(elsewhere / "tree"), {"lib.py": costing(2)})
    add_hook(workspace, "pre-push")
    last = tree.git("rev-parse", "HEAD")
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        tree.git("push", str(elsewhere / "remote"), "other")
    assert "1 slower" in refusal.value.stdout + refusal.value.stderr
    assert (tree.git("branch", "--show-current"), tree.git("rev-parse", "HEAD")) == ("other", last)
    assert (tree.git("status", "--porcelain", "-uno"), tree.git("config", "core.bare")) == ("", "false")


def test_an_untracked_package_belongs_to_head(start, workspace):
    start()
    (workspace.path / "lib.py").unlink()
    workspace.write("lib/__init__.py", costing(6))
    assert values(workspace) == [(1, 6)]


@pytest.mark.thorough
def test_base_gets_only_the_untracked_files_that_it_cannot_run_without(start, workspace):
    reads = "int((top / 'local.txt').read_text()) * sum(int(p.read_text()) for p in top.glob('parts/*/size'))"
    finds_top = "import pathlib\ntop = pathlib.Path(__file__).parent\n"
    start({"lib.py": finds_top + costing(reads), "parts/a/size": "1"})
    for name, text in {"local.txt": "7", "parts/b/size": "2", "unused.txt": ""}.items():
        workspace.write(name, text)
    found = workspace.json("gate", code=1)
    assert [(one["base"], one["head"]) for one in found["results"]] == [(7, 21)]
    assert any("Both sides get the untracked local.txt, as" in note for note in found["base"]["notes"])


def test_a_library_beside_its_benchmark_comes_from_each_side(start, workspace):
    files = {"app/__init__.py": "", "app/perf/__init__.py": "", "app/perf/kernels.py": costing(1)}
    start(files | {"app/perf/b.py": BENCHMARK.replace("lib", "app.perf.kernels")})
    commit(workspace, {"app/perf/kernels.py": costing(6)})
    assert values(workspace, "--suite", "app/perf/b.py") == [(1, 6)]


@pytest.mark.thorough
def test_a_change_to_the_benchmarks_is_on_both_sides_and_the_summary_says_so(start, workspace):
    start()
    commit(workspace, {"benchmarks/b.py": BENCHMARK.replace("return", "return 5 *")})
    assert "no change to benchmarks/b.py is compared" in workspace.run("gate").stdout


@pytest.mark.thorough
def test_base_gets_an_untracked_file_without_which_it_skips_a_benchmark(start, workspace):
    skips = """
        import pathlib
        def setup():
            if not (pathlib.Path(__file__).parents[1] / "local.txt").exists():
                raise NotImplementedError
    """
    start({"benchmarks/b.py": BENCHMARK + textwrap.dedent(skips)})
    workspace.write("local.txt", "")
    workspace.write("lib.py", costing(6))
    assert values(workspace) == [(1, 6)]


def test_with_no_row_that_both_sides_ran_the_gate_does_not_pass(start, workspace):
    start()
    commit(
        workspace, {"lib.py": "def toil(): return 9", "benchmarks/b.py": BENCHMARK.replace("cost", "toil")}
    )
    assert "nothing was compared" in workspace.run("gate", code=2).stdout


@pytest.mark.parametrize("end", ["bytearray(1 << 60)", "os.kill(os.getpid(), 9)"])
@pytest.mark.thorough
def test_a_base_that_runs_out_of_memory_makes_no_row_new(start, workspace, end):
    start(
        {"lib.py": "import os\n" + costing(end), "benchmarks/b.py": BENCHMARK + "def track_other(): return 1"}
    )
    commit(workspace, {"lib.py": costing(1)})
    rows = workspace.json("gate", code=2)["results"]
    assert [(row["verdict"], row["new"]) for row in rows] == [("failed", False), ("same", False)]


def test_without_a_base_the_gate_does_not_pass(start, workspace, tmp_path_factory):
    start(branch="develop")
    commit(workspace, {"lib.py": costing(6)})
    shallow = clone_of(workspace, tmp_path_factory.mktemp("shallow"), "--depth=1", "--branch=work")
    for place in (workspace, shallow):
        assert "nothing here says which branch is the default" in place.run("gate", code=2).stderr
    workspace.git("branch", "-m", "main")
    workspace.write("summary.md", "Passed.")
    assert "this is main itself" in workspace.run("gate", code=2).stderr


def test_a_shallow_clone_is_compared_with_a_branch_that_was_only_fetched(start, workspace, tmp_path_factory):
    start()
    commit(workspace, {"lib.py": costing(6)})
    shallow = clone_of(
        workspace, tmp_path_factory.mktemp("beside"), "--depth=1", "--no-single-branch", "--branch=work"
    )
    assert values(shallow, "main", "HEAD") == [(1, 6)]


def test_a_sparse_checkout_is_measured_with_the_files_that_it_has(start, workspace):
    start({"other/requirements.txt": "six", "other/x.py": "X = 1"})
    commit(workspace, {"other/x.py": "X = 2"})
    workspace.git("sparse-checkout", "set", "benchmarks")
    workspace.write("lib.py", costing(6))
    found = workspace.json("gate", code=1)
    assert [(one["base"], one["head"]) for one in found["results"]] == [(1, 6)]
    assert any("leaves out other/x.py" in note for note in found["head"]["notes"])


def test_gits_refusal_of_another_users_repository_is_passed_on(start, workspace):
    start()
    unowned = {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    for words in (["gate"], ["compare", "git:main", "."]):
        assert "--add safe.directory" in workspace.run(*words, env=unowned, code=2).stderr


@pytest.mark.thorough
def test_a_revisions_wheel_has_its_submodules(start, workspace, elsewhere):
    inner = Workspace(elsewhere)
    inner.git("init", "-b", "main")
    commit(inner, {"__init__.py": costing(1)})
    start({"pyproject.toml": PACKAGE.format("app", []), "src/app/__init__.py": ""})
    workspace.git("-c", "protocol.file.allow=always", "submodule", "add", str(elsewhere), "src/app/kernels")
    commit(workspace, {"lib.py": "from app.kernels import cost"})
    commit(Workspace(workspace.path / "src/app/kernels"), {"__init__.py": costing(6)})
    commit(workspace, {})
    assert values(workspace, "HEAD~1") == [(1, 6)]


def test_a_revisions_wheel_is_built_again_once_a_missing_data_file_is_fetched(
    start, workspace, tmp_path_factory, monkeypatch
):
    built = []

    def build(project, destination, *_):
        built.append((project / "table.bin").exists())
        make_wheel(destination, "app", "1", {})

    monkeypatch.setattr(local_packages, "_build_wheel", build)
    monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path_factory.mktemp("cache")))
    start({"table.bin": "sines"})
    repository = Repository(workspace.path)
    name = repository.text("rev-parse", "HEAD:table.bin")
    (workspace.path / ".git/objects" / name[:2] / name[2:]).unlink()
    for is_fetched in (False, False, True, True):
        if is_fetched:
            workspace.git("hash-object", "-w", "table.bin")
        with ExitStack() as leases:
            local_packages.at_commit(repository.commit("HEAD"), leases)
    assert built == [False, True]


def test_a_revisions_wheel_is_built_again_once_its_pointers_have_become_files(
    start, workspace, tmp_path_factory, monkeypatch
):
    built = []

    def build(project, destination, *_):
        built.append((project / "table.bin").read_text())
        make_wheel(destination, "app", "1", {})

    monkeypatch.setattr(local_packages, "_build_wheel", build)
    monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings := tmp_path_factory.mktemp("git") / "config"))
    start({".gitattributes": "*.bin filter=lfs", "table.bin": "oid sha256:0"})
    for smudge in ("cat", "cat", "sed s/.*/sines/", "sed s/.*/sines/"):
        settings.write_text(f'[filter "lfs"]\nsmudge = {smudge}\n')
        with ExitStack() as leases:
            local_packages.at_commit(Repository(workspace.path).commit("HEAD"), leases)
    assert built == ["oid sha256:0", "sines"]


def test_a_revisions_wheel_is_built_again_once_a_submodule_is_checked_out(
    start, workspace, tmp_path_factory, monkeypatch
):
    built = []

    def build(project, destination, *_):
        built.append(sorted(path.name for path in project.glob("kernels/**/*.py")))
        make_wheel(destination, "app", "1", {})

    monkeypatch.setattr(local_packages, "_build_wheel", build)
    monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path_factory.mktemp("cache")))
    submodule = ("-c", "protocol.file.allow=always", "submodule")
    kernels, tables = (Workspace(tmp_path_factory.mktemp(name)) for name in ("kernels", "tables"))
    for inner, file in ((kernels, "fast.py"), (tables, "sines.py")):
        inner.git("init", "-b", "main")
        commit(inner, {file: ""})
    start()
    for outer, inner, path in ((kernels, tables, "tables"), (workspace, kernels, "kernels")):
        outer.git(*submodule, "add", str(inner.path), path)
        commit(outer, {})
    clone = clone_of(workspace, tmp_path_factory.mktemp("clone"))
    for words in (["status"], ["update", "--init"], ["update", "--init", "--recursive"], ["status"]):
        clone.git(*submodule, *words)
        with ExitStack() as leases:
            local_packages.at_commit(Repository(clone.path).commit("HEAD"), leases)
    assert built == [[], ["fast.py"], ["fast.py", "sines.py"]]


def test_each_edit_within_a_submodule_changes_the_working_tree(start, workspace, elsewhere):
    inner = Workspace(elsewhere)
    inner.git("init", "-b", "main")
    commit(inner, {"fast.py": costing(1)})
    start()
    workspace.git("-c", "protocol.file.allow=always", "submodule", "add", str(elsewhere), "kernels")
    commit(workspace, {})
    workspace.git("init", "without_commits")
    tree, states = Tree(workspace.path), set()
    for value in (20, 300):
        workspace.write("kernels/fast.py", costing(value))
        states.add(tree.files()["kernels"])
    assert len(states) == 2
    assert tree.files() == tree.files()


@pytest.fixture
def kernels(start, workspace, elsewhere):
    """A submodule of the workspace, which both of its branches have."""
    inner = Workspace(elsewhere)
    inner.git("init", "-b", "main")
    commit(inner, {"fast.py": costing(1), "requirements.txt": "six==1.15.0", ".gitignore": "*.so"})
    start({"requirements.txt": "-r kernels/requirements.txt"})
    workspace.git("-c", "protocol.file.allow=always", "submodule", "add", str(elsewhere), "kernels")
    commit(workspace, {})
    workspace.git("branch", "-f", "main")
    return Workspace(workspace.path / "kernels")


def test_the_working_tree_has_the_pins_that_its_submodule_has_on_disk(workspace, kernels):
    def pins(tree):
        (source,) = sources_of(tree, ["requirements.txt"])
        return source.listed.requirements

    tree = Tree(workspace.path)
    kernels.write("requirements.txt", "six==1.16.0")
    assert pins(tree) == ["six==1.16.0"]
    commit(kernels, {"requirements.txt": "six==1.17.0"})
    assert (pins(tree.last_commit), pins(tree)) == (["six==1.15.0"], ["six==1.17.0"])


def test_a_base_is_not_measured_without_a_submodule_that_head_has_removed(workspace, kernels):
    fallback = "try:\n    from kernels.fast import cost\nexcept ImportError:\n    cost = lambda: 6\n"
    commit(workspace, {"lib.py": fallback, "requirements.txt": ""})
    workspace.git("branch", "-f", "main")
    workspace.git("rm", "kernels")
    commit(workspace, {})
    workspace.git("tag", "without")
    assert "has the submodule kernels" in workspace.run("gate", code=2).stderr
    workspace.git("checkout", "main")
    workspace.git("submodule", "update", "--init")
    found = workspace.json("compare", "git:main", "git:without", code=1)
    assert [(row["base"], row["head"]) for row in found["results"]] == [(1, 6)]


def test_a_revision_keeps_the_ignored_files_of_a_submodule_that_has_changed(workspace, kernels):
    for name, text in {"fast.py": costing(2), "new.py": "", "native.so": ""}.items():
        kernels.write(name, text)
    top = workspace.path
    base = Spec("base", Released("0.4.33"), revision=Revision(Tree(top, Repository(top).commit("main"))))
    with ExitStack() as leases:
        folder = edits_for(base, open_suite(top / "benchmarks"), top, leases).folder
        removed, written = json.loads((folder / edits.PLAN).read_text())
        assert (folder / f"{edits.NEW}{top}/kernels/fast.py").read_text() == costing(1)
    assert removed == [f"{top}/kernels/fast.py", f"{top}/kernels/new.py"]
    assert written == [f"{top}/kernels/fast.py"]


@pytest.mark.thorough
def test_a_local_package_is_not_taken_from_the_index_though_only_another_one_asks_for_it(start, workspace):
    sources = '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\n'
    manifest = f'[project]\nname = "app"\nversion = "1"\ndependencies = ["middle"]\n{sources}'
    start(
        {
            "pyproject.toml": manifest + "middle = { workspace = true }\nsix = { workspace = true }",
            "libs/middle/pyproject.toml": PACKAGE.format("middle", ["six"]),
            "libs/middle/middle.py": "from six import cost",
            "libs/six/pyproject.toml": PACKAGE.format("six", []),
            "libs/six/six.py": costing(1),
            "lib.py": "from middle import cost",
        }
    )
    commit(workspace, {"libs/six/six.py": costing(6)})
    assert values(workspace) == [(1, 6)]


def test_an_asv_projects_matrix_gives_each_side_its_jax_packages_and_variables(start, workspace):
    config = '{"matrix": {"req": {"jax": ["0.4.31"], "six": "", "no-such": null}, "env": {"COST": ["%s"]}}}'
    uses = "import importlib.metadata, os, six\n" + costing(
        "int(os.environ['COST']) * int(importlib.metadata.version('jax')[4:])"
    )
    start({"requirements.txt": "", "asv.conf.json": config % 1, "lib.py": uses})
    commit(workspace, {"asv.conf.json": config % 2})
    assert values(workspace) == [(31, 62)]


@pytest.mark.parametrize("shared", [True, False])
def test_a_lock_is_taken_on_a_file_that_is_open_as_nfs_needs_it(tmp_path, monkeypatch, shared):
    modes = []
    monkeypatch.setattr("fcntl.flock", lambda stream, _: modes.append(fcntl.fcntl(stream, fcntl.F_GETFL)))
    with locked(tmp_path / "lock", shared=shared):
        assert [mode & os.O_ACCMODE for mode in modes] == [os.O_RDWR]


def test_init_leaves_out_what_cannot_run_and_the_gate_says_so(start, workspace):
    failing = "def track_broken(): raise ValueError\n"
    start({"benchmarks/b.py": BENCHMARK + failing, "benchmarks/c.py": "import torch\ndef time_a(): pass"})
    said = workspace.run("init").stdout
    assert "  b.track_broken: ValueError" in said and "  c: it cannot be imported" in said
    assert "It ran one benchmark. On this machine a gate will take about" in said
    workspace.write("lib.py", costing(2))
    done = workspace.run("gate", code=1)
    assert "\n1 slower (" in done.stdout and "names them: c, b.track_broken" in done.stderr


EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "COST", %d);
    return made;
}
"""


@pytest.mark.thorough
def test_a_c_extension_is_built_for_the_python_that_runs_it(start, workspace):
    other = "3.12" if sys.version_info[:2] == (3, 11) else "3.11"
    setup = "from setuptools import *\nsetup(py_modules=[], ext_modules=[Extension('native', ['native.c'])])"
    files = {"pyproject.toml": PACKAGE.format("native", "[]"), "setup.py": setup, "native.c": EXTENSION % 1}
    start(files | {"benchmarks/b.py": "import native\ndef track_cost(): return native.COST"})
    workspace.write("native.c", EXTENSION % 3)
    assert values(workspace, "--python", other) == [(1, 3)]


def test_a_revision_runs_its_own_code_though_the_results_are_kept_in_the_same_folder(start, workspace):
    start({"records/old.json.gz": "1"})
    commit(workspace, {"lib.py": costing(2), "records/old.json.gz": "2"})
    top = workspace.path
    base = Spec("base", Released("0.4.33"), revision=Revision(Tree(top, Repository(top).commit("main"))))
    with ExitStack() as leases:
        folder = edits_for(base, open_suite(top / "benchmarks"), top, leases).folder
        _, written = json.loads((folder / edits.PLAN).read_text())
    assert written == [str(top / "lib.py")]
