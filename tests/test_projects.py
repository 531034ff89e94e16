"""Real projects: requirements files and locks, and a history that follows their changes."""

import json
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import pytest
from conftest import BIN, make_wheel
from packaging.requirements import Requirement

from jaxperf.errors import JaxperfError
from jaxperf.history.series import load_history
from jaxperf.options import Options
from jaxperf.records import store
from jaxperf.targets.environments import extras
from jaxperf.targets.environments.build import Recipe
from jaxperf.targets.environments.project_files import source_files
from jaxperf.targets.preparing import prepare
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.requirement_files import read_requirements
from jaxperf.targets.versions import resolver
from jaxperf.targets.versions.resolver import resolve

JAX = "0.4.31"


@pytest.fixture
def library(links):
    for version in "123":
        make_wheel(links, "jaxperflib", version, {"jaxperflib/__init__.py": f"COST = {version}"})


def installed(file, version=JAX, **options):
    with ExitStack() as leases:
        return prepare(SpecReader(Options(requirements=[file], **options)).specs(version), leases)[0].info


def test_a_requirements_file_as_people_write_it(workspace, links, library, monkeypatch):
    monkeypatch.delenv("UV_FIND_LINKS")
    workspace.write("more.txt", "--find-links links\njaxperflib  # ours\n-c limits.txt")
    workspace.write("limits.txt", "jaxperflib<3")
    text = "\ufeff-r more.txt\r\njax[cuda12]==0.4.33 \\\r\n  --hash=sha256:00\r\nnothing ; sys_platform == 'win32'\r\n"
    monkeypatch.chdir(workspace.path)
    info = installed(workspace.write("needs.txt", text.encode()))
    assert (info.jax, info.packages["jaxperflib"], info.extras) == (JAX, "2", ("-r needs.txt",))
    assert info.notes[0] == "needs.txt asks for jax==0.4.33. That pin is set aside for jax 0.4.31."


@pytest.mark.parametrize(
    ("jax", "wanted", "got"),
    [(JAX, "2.0.2", "2.0.2"), pytest.param("0.4.8", "2.0.2", "1.24.2", marks=pytest.mark.thorough)],
)
def test_a_files_pin_of_numpy_holds_only_where_jax_runs_on_it(workspace, jax, wanted, got):
    info = installed(workspace.write("needs.txt", f"numpy=={wanted}"), jax)
    assert (info.packages["numpy"], "set aside" in info.notes[0]) == (got, wanted != got)


def test_locks_are_read_and_left_as_they_are(workspace, links, library):
    workspace.write(
        "pyproject.toml",
        '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["jaxperflib<2"]',
    )
    for words in (["lock"], ["export", "--frozen", "-o", "pylock.toml"]):
        subprocess.run([BIN / "uv", *words, "-q", f"--python={BIN}/python"], cwd=workspace.path, check=True)
    before = {path: path.read_bytes() for path in workspace.path.glob("*.*")}
    for name in ("uv.lock", "pylock.toml"):
        assert installed(workspace.path / name).packages["jaxperflib"] == "1"
    assert {path: path.read_bytes() for path in workspace.path.glob("*.*")} == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.txt", "flax = 1", "-r takes a requirements file"), ("pylock.toml", "[[", "not a readable lock")],
)
def test_a_file_that_cannot_be_read_is_named(workspace, name, text, message):
    with pytest.raises(JaxperfError, match=message):
        installed(workspace.write(name, text))


def test_a_published_package_that_pins_jax_runs_on_another_release_and_one_that_bounds_it_does_not(
    workspace, links
):
    for name, needs in {"jaxperfpins": "jax==0.4.33", "jaxperfbounds": "jax>=0.4.33"}.items():
        make_wheel(links, name, "1", {f"{name}/__init__.py": ""}, [needs])
    nothing = workspace.write("none.txt", "")
    assert "jaxperfpins asks for jax==0.4.33" in installed(nothing, extras=["jaxperfpins"]).notes[0]
    with pytest.raises(JaxperfError, match="No version of jaxperfbounds fits"):
        installed(nothing, extras=["jaxperfbounds"])


@pytest.mark.thorough
def test_the_python_can_be_chosen(workspace):
    assert installed(workspace.write("none.txt", ""), "0.4.31", python="3.12").python == "3.12"


def value(workspace, *words):
    (point,) = workspace.json("run", JAX, "--suite", "b.py", "--rounds", 1, "--machine", "m", *words)[
        "points"
    ]
    return point["value"]


@pytest.mark.thorough
def test_a_masked_variable_keeps_its_values_on_different_curves_and_stays_masked(workspace):
    workspace.write("b.py", "import os\ndef track_a(): return len(os.environ['MY_TOKEN'])")
    assert [value(workspace, "--env", f"MY_TOKEN={text}") for text in ("hunter2", "hunter22", "hunter2")] == [
        7,
        8,
        7,
    ]
    records = store.load_all(workspace.path, "sweep")
    assert len(records) == len(load_history(workspace.path)) == 2
    assert "hunter" not in str(records)


@pytest.mark.thorough
def test_another_version_of_an_extra_gets_its_own_curves_and_the_first_keeps_its_address(workspace, library):
    workspace.write("b.py", "import jaxperflib\ndef track_a(): return jaxperflib.COST")
    assert [value(workspace, "--with", f"jaxperflib=={version}") for version in "12"] == [1, 2]
    workspace.run("publish")
    listed = json.loads((workspace.path / ".asv/html/series.json").read_text())["series"]
    assert [series["name"] for series in listed] == ["m", "m with jaxperflib==2"]
    assert listed[0]["folder"] == "m-cpu-default"


def test_an_edit_to_an_imported_file_starts_a_new_curve_also_after_format_1(workspace):
    workspace.write("b.py", "from model import COST\ndef track_a(): return COST")
    model = workspace.write("model.py", "COST = 1")
    assert value(workspace) == 1
    (record,) = store.load_all(workspace.path, "sweep")
    shutil.rmtree(workspace.path / ".asv")
    with_source = tuple(replace(one, source="def track_a(): return COST") for one in record.benchmarks)
    store.save(replace(record, format=1, benchmarks=with_source), workspace.path / ".asv/results")
    assert value(workspace) == 1
    assert len(store.paths(workspace.path)) == 1
    for cost in (2, 3):
        model.write_text(f"COST = {cost}")
        assert value(workspace) == cost
    assert len(load_history(workspace.path)) == 1


def test_the_time_limit_ends_a_call_that_would_not(workspace, python_of):
    python_of(JAX)
    workspace.write("b.py", "import time\ndef track_a(): time.sleep(600)")
    found = workspace.json("compare", JAX, JAX, "--suite", "b.py", "--time-limit", 10, code=2)
    assert (found["open"], found["results"][0]["verdict"]) == (["b.track_a"], "unsure")


def test_uvs_settings_for_the_users_own_project_do_not_disturb_ours(workspace, monkeypatch):
    monkeypatch.setenv("UV_NO_SYNC", "1")
    monkeypatch.setenv("UV_CONFIG_FILE", str(workspace.write("uv.toml", "[pip]\ngenerate-hashes = true")))
    assert read_requirements(workspace.write("requirements.txt", "six==1.16.0")).requirements == [
        "six==1.16.0"
    ]
    assert resolve(["six==1.16.0"], "3.11") == {"six": "1.16.0"}


def test_a_projects_files_include_those_behind_a_link_in_its_package_and_no_linked_data_set(tmp_path):
    for name in ("project/lib/__init__.py", "tables/sines.csv", "images/cat.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    project = tmp_path / "project"
    for link, target in (("lib/tables", "tables"), ("data", "images"), ("lib/top", "project")):
        (project / link).symlink_to(tmp_path / target)
    found = [path.removeprefix(f"{project}/") for path, *_ in source_files(project)]
    assert found == ["lib/__init__.py", "lib/tables/sines.csv"]


def test_an_import_that_was_killed_is_tried_again(tmp_path, monkeypatch):
    codes = iter([-signal.SIGKILL, 0])
    monkeypatch.setattr(resolver, "answer_file", lambda question: tmp_path / "answer.json")
    monkeypatch.setattr(extras, "overlay", lambda *_: tmp_path)
    run = SimpleNamespace(run=lambda *_: SimpleNamespace(returncode=next(codes), stderr=""))
    monkeypatch.setattr(extras, "processes", run)
    recipe = SimpleNamespace(pins={"jaxlib": "0.4.33"}, key="key")
    with pytest.raises(JaxperfError, match="flax was killed"):
        extras.import_problem(recipe, {}, ["flax"])
    assert extras.import_problem(recipe, {}, ["flax"]) == ""


def test_each_command_takes_the_newest_commit_of_a_required_branch_and_keeps_it(
    workspace, tmp_path_factory, monkeypatch
):
    for name in ("JAXPERF_CACHE", "UV_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("cache")))
    workspace.write("pyproject.toml", '[project]\nname = "fork"\nversion = "1"\ndependencies = []')
    workspace.git("init", "-b", "main")
    workspace.git("add", ".")
    wish = Requirement(f"fork @ git+{workspace.path.as_uri()}@main")
    needs = extras.Needs(Recipe("3.11", {}), (wish,), date(2024, 9, 16))

    def chosen_after_a_commit():
        workspace.git("commit", "--allow-empty", "-m", "Change")
        return extras.alone(needs, needs.as_of)["fork"].rpartition("@")[2]

    assert chosen_after_a_commit() == chosen_after_a_commit()
    monkeypatch.setattr(extras, "_STARTED", time.time(), raising=False)
    assert chosen_after_a_commit() == workspace.git("rev-parse", "HEAD")
