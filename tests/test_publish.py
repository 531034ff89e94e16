"""Publishing, through real jaxperf and asv processes."""

import json
import re
import signal
import time
import urllib.request
from pathlib import Path

import psutil
import pytest
from synthetic_history import (
    SUITE,
    Invented,
    contents,
    run,
    start,
    write_history,
    write_large_history,
    write_small_history,
    write_stock_result,
)

from jaxperf.asv_plugin.export import export_history
from jaxperf.asv_plugin.publish import publish
from jaxperf.cli.scaffold.layout import create_project
from jaxperf.dashboard import folder as folders
from jaxperf.errors import JaxperfError
from jaxperf.records import store

SERIES = "synthetic-cpu-default"
ROWS = SUITE[0].info


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path / "cache"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def test_records_alone_publish_from_an_empty_folder_and_stay_untouched(folder: Path) -> None:
    results = folder.with_name("history")
    write_small_history(results)
    before = contents(results)
    assert "Open .asv/html/index.html" in run(folder, "jaxperf", "publish", "--results", results)
    assert contents(results) == before
    assert [path.name for path in (folder / ".asv").iterdir()] == ["html"]
    site = contents(folder / ".asv/html")
    assert not [name for name, content in site.items() if bytes(folder.parent) in content]

    index = json.loads(site["index.json"])
    assert list(index["tags"])[:4] == ["0.4.8 bridged", "0.4.9 bridged", "0.4.16 bridged", "0.4.31"]
    assert len(index["graph_param_list"]) == 3
    for name in site:  # asv's pages insert these as raw HTML.
        if name in ("index.json", "regressions.json") or name.startswith("graphs"):
            assert b"<" not in site[name], name


def test_asv_publish_writes_the_same_pages_and_jaxperf_can_replace_them(folder: Path) -> None:
    create_project(folder, [], None)
    write_small_history(folder / "results")
    export_history(folder / "results")
    run(folder, "asv", "publish", "--no-pull")
    theirs = contents(folder / ".asv/html")
    assert b"<" not in theirs["index.json"]
    assert len(json.loads(theirs["index.json"])["graph_param_list"]) == 3
    publish(folder / "results", folder / ".asv/html")
    ours = contents(folder / ".asv/html")
    assert ours.keys() == theirs.keys()
    pages = [name for name in ours if name.endswith((".html", ".csv", "history.json", "feed.xml"))]
    assert f"{SERIES}/upgrade.html" in pages
    assert [name for name in pages if ours[name] != theirs[name]] == []


def test_stock_results_alone_give_one_curve_on_a_version_axis(folder: Path) -> None:
    create_project(folder, [], None)
    for release, value in (("0.10.0", 3.0), ("0.4.9", 1.0), ("0.9.0", 2.0)):
        write_stock_result(folder / "results", ROWS, release, value)
    run(folder, "asv", "publish", "--no-pull")
    (shown,) = json.loads((folder / ".asv/html" / SERIES / "history.json").read_text())["benchmarks"]
    assert [(p["release"], p["value"]) for p in shown["points"]] == [
        ("0.4.9", 1),
        ("0.9.0", 2),
        ("0.10.0", 3),
    ]
    assert shown["steps"] == []
    assert "Unpaired" in (folder / ".asv/html" / SERIES / shown["page"]).read_text()
    assert len(json.loads((folder / ".asv/html/index.json").read_text())["graph_param_list"]) == 1


def test_a_release_that_this_jaxperf_does_not_know_is_published(folder: Path) -> None:
    write_history(folder / "results", [Invented(ROWS, [1.0, 2.0])], ["0.12.1", "9.0.0"])
    publish(folder / "results", folder / "site")
    assert list(json.loads((folder / "site/index.json").read_text())["tags"]) == ["0.12.1", "9.0.0"]


@pytest.mark.parametrize(
    "damage", [b"", b'{"version": 2, "resu', b"[]", b'{"version": 2, "results": 1}', b"\xff\x00"]
)
def test_damaged_files_are_named_and_do_not_stop_a_publish(
    folder: Path, damage: bytes, caplog: pytest.LogCaptureFixture
) -> None:
    results = folder / "results"
    write_history(results, SUITE[:2])
    damaged = [write_stock_result(results, ROWS, "0.6.0", 1.0), store.paths(results, "confirmation")[0]]
    damaged.append(results / "benchmarks.json")
    for path in damaged:
        path.write_bytes(damage)
    before = contents(results)
    (series,) = publish(results, folder / "site")
    assert len(series.releases) == 7
    assert [path.name for path in damaged if path.name not in caplog.text] == []
    assert contents(results) == before


@pytest.mark.parametrize("can_exchange", [True, False])
def test_other_peoples_files_survive_and_our_stale_ones_go(
    folder: Path, can_exchange: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    if not can_exchange:
        monkeypatch.setattr(folders, "_exchange", lambda first, second: False)
    site = folder / "site"
    (site / ".git/refs").mkdir(parents=True)
    (site / "CNAME").write_text("example.org")
    write_history(folder / "two", SUITE[:2])
    publish(folder / "two", site)
    (site / SERIES / "benchmarks/notes.txt").write_text("mine")
    (site / "link").symlink_to(folder / "two")
    write_history(folder / "one", SUITE[:1])
    publish(folder / "one", site)
    assert {path.name for path in (site / SERIES / "benchmarks").iterdir()} == {
        f"{ROWS.name}.html",
        "notes.txt",
    }
    assert (site / "CNAME").read_text() == "example.org"
    assert (site / ".git/refs").is_dir()
    assert (site / "link").readlink() == folder / "two"
    assert store.paths(folder / "two")

    in_the_way = site / SERIES / f"benchmarks/{SUITE[1].info.name}.html"
    in_the_way.write_text("mine too")
    before = contents(site)
    with pytest.raises(JaxperfError, match="Move it away"):
        publish(folder / "two", site)
    assert contents(site) == before


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("thesis", "did not make"),
        ("thesis/index.html", "is a file"),
        ("../results/site", "overlaps"),
        ("..", "overlaps"),
        (".", "working folder"),
    ],
)
def test_a_folder_that_is_not_ours_is_refused(folder: Path, out: str, message: str) -> None:
    write_history(folder / "../results", SUITE[:1])
    (folder / "thesis").mkdir()
    (folder / "thesis/index.html").write_text("years of work")
    before = contents(folder), contents(folder / "../results")
    with pytest.raises(JaxperfError, match=message):
        publish(Path("../results"), Path(out))
    assert (contents(folder), contents(folder / "../results")) == before


def test_no_history_names_the_next_step(folder: Path) -> None:
    with pytest.raises(JaxperfError, match="jaxperf run"):
        publish(folder / "nothing", folder / "site")
    assert list(folder.iterdir()) == []


def test_a_killed_publish_leaves_the_last_site_whole_and_the_next_goes_on(folder: Path) -> None:
    write_history(folder / "small", SUITE[:1])
    write_large_history(folder / "large", 40)
    publish(folder / "small", folder / "site")
    before = contents(folder / "site")
    process = start(folder, "jaxperf", "publish", "--results", "large", "--out", "site")
    while not (folder / ".site.jaxperf-draft/new/asv.html").exists():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)
    process.kill()
    process.communicate()  # This returns only once no child of it is left holding the pipe.
    assert process.returncode == -signal.SIGKILL
    assert contents(folder / "site") == before
    publish(folder / "small", folder / "site")
    assert sorted(path.name for path in folder.iterdir()) == ["large", "site", "small"]


def test_a_site_caught_between_two_renames_is_put_back(folder: Path) -> None:
    write_history(folder / "results", SUITE[:1])
    publish(folder / "results", folder / "site")
    (folder / "site/CNAME").write_text("example.org")
    (folder / ".site.jaxperf-draft").mkdir()
    (folder / "site").rename(folder / ".site.jaxperf-draft/old")
    publish(folder / "results", folder / "site")
    assert (folder / "site/CNAME").read_text() == "example.org"


def test_preview_serves_the_site_on_loopback_only(folder: Path) -> None:
    assert "Run `jaxperf publish`" in run(folder, "jaxperf", "preview", code=2)
    write_history(folder / "results", SUITE[:1])
    publish(folder / "results", folder / ".asv/html")
    with start(folder, "jaxperf", "preview", "--port", 0) as server:
        try:
            assert server.stdout
            announced = re.search(r"http://127.0.0.1:(\d+)/", server.stdout.readline())
            assert announced
            listening = [
                c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"
            ]
            assert listening == ["127.0.0.1"]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(announced[0]) as page:
                assert b"release by release" in page.read()
            assert "is in use" in run(folder, "jaxperf", "preview", "--port", announced[1], code=2)
        finally:
            server.terminate()
    assert server.returncode == 0
