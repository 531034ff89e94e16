"""The unmodified asv command, with no terminal and no machine file."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import REPOSITORY

from jaxperf.files import cache_dir
from jaxperf.targets.versions.release import release_id

SUITE = """
    import jax
    def track_patch():
        return jax.__version_info__[2]
    def track_step():
        return 1 if jax.__version__ == "0.4.8" else 5
"""


@pytest.fixture
def asv(workspace, python_of):
    for version in ("0.4.8", "0.4.9", "0.4.10"):
        python_of(version)
    shutil.copy(REPOSITORY / "asv.conf.json", workspace.path)
    workspace.write("benchmarks/__init__.py", "")
    workspace.write("benchmarks/b.py", SUITE)
    (home := workspace.path / "home").mkdir()

    def run(*words, code=0):
        env = {
            "HOME": str(home),
            "JAXPERF_CACHE": str(cache_dir()),
            "PYENV_ROOT": str(Path.home() / ".pyenv"),
        }
        return workspace.run(*words, program="asv", env=env, code=code).stdout

    return run


def stored(workspace, version, name):
    (path,) = workspace.path.glob(f".asv/results/*/{release_id(version)[:8]}-*.json")
    return json.loads(path.read_text())["results"][name][0]


@pytest.mark.thorough
def test_each_release_is_really_the_one_measured_also_with_j2(asv, workspace):
    asv("run", "-j2", "0.4.8..v0.4.10")
    assert [stored(workspace, f"0.4.{patch}", "b.track_patch") for patch in (8, 9, 10)] == [[8], [9], [10]]
    assert "0.4.9 bridged" in asv("show", "0.4.9")
    assert "|1|5|5|b.track_step|" in asv("compare", "0.4.8", "jax==0.4.9").replace(" ", "")
    asv("publish")
    (curve,) = (
        path
        for path in workspace.path.glob(".asv/html/graphs/**/b.track_patch.json")
        if "summary" not in path.parts
    )
    assert json.loads(curve.read_text()) == [[0, 8], [1, 9], [2, 10]]
    assert json.loads((workspace.path / ".asv/html/index.json").read_text())["tags"]["0.4.9 bridged"] == 1


def test_continuous_reports_a_regression(asv):
    assert "PERFORMANCE DECREASED" in asv("continuous", "0.4.8", "0.4.9", "-b", "step", code=1)


def test_find_can_name_the_release_right_after_the_first(asv):
    assert "<0.4.9 bridged>" in asv("find", "0.4.8..0.4.10", "step").splitlines()[-1]


def test_an_unknown_version_gets_its_neighbours(asv):
    assert "yanked; nearest: 0.4.14 and 0.4.16" in asv("run", "0.4.15", code=1)


def test_the_built_in_suite_is_checked_run_and_profiled(asv, workspace):
    shutil.copytree(REPOSITORY / "benchmarks", workspace.path / "benchmarks", dirs_exist_ok=True)
    config = workspace.path / "asv.conf.json"
    config.write_text(config.read_text().replace('["latest"]', '["0.4.9"]'))
    assert "No problems found" in asv("check")
    asv("run", "0.4.8", "-b", "ScatterAdd", "-a", "rounds=2")
    assert stored(workspace, "0.4.8", "indexing.ScatterAdd.time_call")[0] > 0
    assert "time_call" in asv("profile", "indexing.ScatterAdd.time_call", "0.4.8")


def test_new_and_all_reach_releases_before_the_latest_result():
    from jaxperf.asv_plugin.repo import ReleaseRepo

    repo = ReleaseRepo("jax-releases", "jax")
    everything = repo.get_new_branch_commits(["latest"], [])
    assert everything[-1] == release_id("0.4.8")
    assert repo.get_new_branch_commits(["latest"], set(everything) - {release_id("0.8.3")}) == [
        release_id("0.8.3")
    ]
    assert repo.get_hashes_from_range(repo.get_range_spec(everything[-1], everything[-2])) == [everything[-2]]
