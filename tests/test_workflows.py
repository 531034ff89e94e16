"""The GitHub workflows: linted, and their scripts run in real git repositories."""

import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import yaml
from conftest import BIN, Workspace
from synthetic_history import required_program

from jaxperf.cli.main import _parser
from jaxperf.cli.scaffold.layout import create_project
from jaxperf.files import cache_dir
from jaxperf.targets.pins import pinned_targets, upgrades
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Repository

SOURCE = "git+https://example.org/someone/jaxperf@v1"
STAND_INS = """
python() { :; }
jaxperf() { if [ "$1" = pins ]; then "$BIN/jaxperf" "$@"; else printf "%s\\n" "$@" > "$NOTED"; fi; }
"""


def git(folder: Path, *words: str) -> str:
    return str(Workspace(folder).git(*words))


def commit(folder: Path, files: dict[str, str]) -> str:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change", "--allow-empty")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def project(tmp_path: Path) -> Path:
    create_project(tmp_path / "project", [], SOURCE)
    git(tmp_path / "project", "init", "-q")
    return tmp_path / "project"


def workflow(project: Path, name: str) -> Any:
    return yaml.safe_load((project / f".github/workflows/jaxperf-{name}.yml").read_text())


def run_step(project: Path, name: str, step: str, **variables: str) -> list[str]:
    """Run a step's script as GitHub does, and return the words that it gave to jaxperf."""
    loaded = workflow(project, name)
    (script,) = [s["run"] for job in loaded["jobs"].values() for s in job["steps"] if s.get("name") == step]
    settings = {key: str(value).lower() if value is True else value for key, value in loaded["env"].items()}
    noted = project.with_name("words")
    noted.write_text("")
    subprocess.run(
        ["bash", "-e", "-c", f"{STAND_INS}\n{script}"],
        cwd=project,
        env={"PATH": os.environ["PATH"], "NOTED": str(noted), "GITHUB_STEP_SUMMARY": "../summary"}
        | {"RUNNER_TEMP": "..", "BIN": str(BIN), "JAXPERF_CACHE": str(cache_dir())}
        | settings
        | variables,
        check=True,
    )
    if words := noted.read_text().splitlines():
        _parser(words[0]).parse_args(words)  # Exits on an option that jaxperf lacks.
    return words


def test_our_workflows_and_a_new_projects_pass_actionlint(project: Path) -> None:
    paths = [
        path for top in (project, Path(__file__).parents[1]) for path in top.glob(".github/workflows/*.yml")
    ]
    assert len(paths) >= 4
    linted = subprocess.run([required_program("actionlint"), *paths], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr


def test_a_new_project_gets_settings_of_its_own(project: Path) -> None:
    history, gate = workflow(project, "history"), workflow(project, "gate")
    assert (
        history["env"]["SOURCE"] == gate["env"]["SOURCE"] == f"${{{{ vars.JAXPERF_SOURCE || '{SOURCE}' }}}}"
    )
    assert history["jobs"]["measure"]["strategy"]["matrix"] == {"shard": [1]}
    assert run_step(project, "history", "Publish", RUNNER_TEMP="t") == [
        "publish",
        "--results",
        "results",
        "--out",
        "t/site",
    ]


def test_releases_are_measured_under_a_constant_machine_name(project: Path) -> None:
    words = run_step(project, "history", "Measure", VERSIONS="0.5.0; echo", SHARD="1/1")
    assert words == [
        "run",
        "0.5.0; echo",
        "--results",
        "results",
        "--shard",
        "1/1",
        "--machine",
        "github-actions",
    ]


def test_without_a_source_nothing_is_installed(project: Path) -> None:
    with pytest.raises(subprocess.CalledProcessError):
        run_step(project, "gate", "Install jaxperf", SOURCE="")


@pytest.mark.parametrize(
    ("before", "after", "versions"),
    [
        ("jax==0.4.8\n", "jaxlib==0.4.13\njax==0.4.9\n", ["0.4.8", "0.4.9,jaxlib==0.4.13"]),
        (
            "# jax==0.1\nmy-jax==2.0\njax[cpu] == 0.5.3  # pinned\n",
            "diffrax\n",
            ["0.5.3", "latest"],
        ),
    ],
)
def test_the_gate_compares_the_pins_of_a_pull_request(
    project: Path, before: str, after: str, versions: list[str]
) -> None:
    commit(project, {"requirements-ci.txt": before})
    commit(project, {"requirements-ci.txt": after, "jaxperf-accept.txt": ""})
    words = run_step(project, "gate", "Compare", GITHUB_EVENT_NAME="pull_request")
    options = [
        "--machine",
        "github-actions",
        "--markdown",
        "../verdicts.md",
        "--accept",
        "jaxperf-accept.txt",
    ]
    head = catalogue().find("latest").version if versions[1] == "latest" else versions[1]
    assert words == ["compare", versions[0], head, *options]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", '[[package]]\nname = "jax"\nversion = "0.4.NN"'),
        ("poetry.lock", '[[package]]\nname = "jax"\nversion = "0.4.NN"'),
        ("pyproject.toml", '[tool.poetry.dependencies]\njax = { version = "0.4.NN", extras = ["cpu"] }'),
        ("pyproject.toml", '[tool.poetry.group.dev.dependencies]\njax = "^0.4.20,<=0.4.NN"'),
        ("pyproject.toml", '[dependency-groups]\ntest = ["JAX>=0.4.20,<=0.4.NN"]'),
        ("environment.yml", "dependencies:\n- conda-forge::jax=0.4.NN=pyhd8_0"),
        ("environment.yml", "dependencies:\n- jax>=0.4,<=0.4.NN\n- pip"),
        ("environment.yml", "dependencies:\n- pip:\n  - jax==0.4.NN"),
        ("model/requirements.txt", "\ufeffjax[cuda12]==0.4.NN \\\r\n  --hash=sha256:00"),
        ("requirements.txt", "jax==0.4.8; python_version < '3.10'\njax==0.4.NN; python_version >= '3.10'"),
        ("requirements.txt", "jax==0.4.30; python_version < '3.12'\njax==0.4.NN; python_version >= '3.12'"),
    ],
)
def test_an_upgrade_is_seen_however_it_is_written(project: Path, name: str, text: str) -> None:
    hashes = [commit(project, {name: text.replace("NN", patch)}) for patch in ("31", "33")]
    assert upgrades(*(pinned_targets(Repository(project).commit(one)) for one in hashes)) == [
        ("0.4.31", "0.4.33")
    ]


def test_an_upgrade_of_jaxlib_alone_is_seen(project: Path) -> None:
    hashes = [
        commit(project, {"requirements.txt": f"jax==0.4.31\njaxlib==0.4.{patch}"}) for patch in (30, 31)
    ]
    found = upgrades(*(pinned_targets(Repository(project).commit(one)) for one in hashes))
    assert found == [("0.4.31,jaxlib==0.4.30", "0.4.31")]


def test_the_gate_gives_each_side_its_revision_of_a_package(project: Path) -> None:
    base = commit(project, {"pyproject.toml": '[project]\ndependencies = ["numpy", "jax==0.6.2"]\n'})
    head = commit(project, {})
    words = run_step(project, "gate", "Compare", GITHUB_EVENT_NAME="pull_request")
    assert words[1:3] + words[-4:] == [
        "0.6.2",
        "0.6.2",
        "--base-with",
        f"git:{base}",
        "--head-with",
        f"git:{head}",
    ]


def test_the_gate_measures_only_when_the_sides_differ(project: Path) -> None:
    commit(project, {})
    commit(project, {})
    assert run_step(project, "gate", "Compare", GITHUB_EVENT_NAME="pull_request") == []
    assert "No file pins jax" in project.with_name("summary").read_text()
    by_hand = run_step(
        project, "gate", "Compare", GITHUB_EVENT_NAME="workflow_dispatch", BASE="0.5.3", HEAD="latest"
    )
    assert by_hand[:3] == ["compare", "0.5.3", "latest"]


def test_new_records_are_pushed_even_when_the_branch_has_moved(project: Path) -> None:
    commit(project, {})
    git(project.parent, "clone", "-q", "--bare", "project", "origin")
    git(project.parent, "clone", "-q", "origin", "runner")
    commit(project, {"README": "meanwhile"})
    git(project, "push", "-q", "../origin", "HEAD")
    runner = project.with_name("runner")
    (runner / "results/records").mkdir(parents=True)
    (runner / "results/records/1-sweep-a.json.gz").write_text("record")
    for _ in range(2):  # The second time there is nothing new.
        run_step(runner, "history", "Keep the records")
    pushed = git(project.with_name("origin"), "ls-tree", "-r", "--name-only", "HEAD").split()
    assert {"README", "results/records/1-sweep-a.json.gz"} <= set(pushed)
