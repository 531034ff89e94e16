"""`jaxperf init`."""

import json
import subprocess
from pathlib import Path

import json5
import pytest
from conftest import Workspace
from synthetic_history import SUITE, contents, run, write_history

from jaxperf.asv_plugin.export import export_history
from jaxperf.cli.scaffold.layout import create_project
from jaxperf.errors import JaxperfError
from jaxperf.project import Project, find_project


def test_a_new_project_is_configured_as_ours_is(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    extras = ("diffrax", 'flax>=0.8; python_version > "3"')
    output = run(tmp_path, "jaxperf", "init", "my project", "--with", extras[0], "--with", extras[1])
    assert "cd 'my project'" in output
    assert "jaxperf run" in output
    ours = json5.loads((Path(__file__).parents[1] / "asv.conf.json").read_text())
    monkeypatch.chdir(tmp_path / "my project")
    assert find_project() == Project(Path("results"), Path(".asv/html"), Path("benchmarks"), extras)
    theirs = json5.loads(Path("asv.conf.json").read_text())
    assert {key for key in ours | theirs if ours.get(key) != theirs.get(key)} == {"results_dir", "jaxperf"}


def test_the_example_runs_under_stock_asv_and_reaches_the_dashboard(workspace: Workspace) -> None:
    workspace.run("init", ".")
    workspace.run("run", "0.4.9", "--bench", "32", "--attribute", "rounds=1", program="asv")
    workspace.run("publish")
    (history,) = workspace.path.glob(".asv/html/*/history.json")
    shown = json.loads(history.read_text())["benchmarks"][0]
    assert shown["name"] == "example.DenseLayer.time_call(32)"
    assert [(point["release"], point["value"] > 0) for point in shown["points"]] == [("0.4.9", True)]


def test_git_keeps_the_records_and_nothing_derived(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    _, written = create_project(tmp_path, [], None)
    write_history(tmp_path / "results", SUITE[:1])
    records = {f"results/{name}" for name in contents(tmp_path / "results")}
    export_history(tmp_path / "results")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path, text=True)
    assert set(listed.split()) == {*written, *records}


def test_nothing_is_overwritten(tmp_path: Path) -> None:
    (tmp_path / ".gitignore").write_text("mine\n")
    assert "kept your .gitignore" in run(tmp_path, "jaxperf", "init", ".")
    before = contents(tmp_path)
    assert before[".gitignore"] == b"mine\n"
    with pytest.raises(JaxperfError, match="never overwrites"):
        create_project(tmp_path, ["flax"], None)
    with pytest.raises(JaxperfError, match="is a file"):
        create_project(tmp_path / ".gitignore", [], None)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("extra", "source", "message"),
    [
        ("flax optax", None, "a --with for each"),
        ("--index-url=x", None, "neither a requirement"),
        ("./missing", None, "neither a requirement"),
        ("mine @ git+https://me:secret@example.org/mine", None, "credential"),
        ("flax", "jaxperf", "not on PyPI"),
        ("flax", "git+https://me:secret@example.org/jaxperf", "credential"),
        ("flax", "./x' }}\nrun: evil", "not a git URL"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(
    tmp_path: Path, extra: str, source: str | None, message: str
) -> None:
    with pytest.raises(JaxperfError, match=message) as refusal:
        create_project(tmp_path / "new", [extra], source)
    assert "secret" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []
