"""What the site promises to programs, and the sums behind its pages."""

# ruff: noqa: RUF001  (the pages write ratios with a multiplication sign)

import csv
import json
import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import REPOSITORY
from hypothesis import given
from hypothesis import strategies as st
from synthetic_history import FAILED, HOSTILE, RELEASES, SUITE, Invented, write_history

from jaxperf.dashboard import chart
from jaxperf.dashboard.addresses import benchmark_page, slug
from jaxperf.dashboard.heatmap import shade
from jaxperf.dashboard.site import write_site
from jaxperf.dashboard.wording import quoted
from jaxperf.history.curve import Point
from jaxperf.history.series import load_history

ATOM = {"": "http://www.w3.org/2005/Atom"}


@pytest.fixture(scope="module")
def series(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("data")
    write_history(folder / "results", SUITE)
    write_site(load_history(folder / "results"), folder / "site")
    (listed,) = json.loads((folder / "site/series.json").read_text())["series"]
    return folder / "site" / listed["folder"]


def test_json_has_its_documented_keys(series: Path) -> None:
    document = json.loads((series / "history.json").read_text())
    assert (
        " ".join(document)
        == "schema machine device size name package axis reference releases unmeasured other_hardware "
        "overall overall_by_area benchmarks"
    )
    assert list(document["releases"][0]) == [
        "jax",
        "release",
        "commit",
        "jaxlib",
        "python",
        "numpy",
        "date",
        "bridged",
        "subject",
    ]
    rows = next(b for b in document["benchmarks"] if b["name"] == "indexing.Rows.time_call")
    assert list(rows) == [
        "earlier",
        "measured",
        "name",
        "page",
        "unit",
        "higher_is_better",
        "description",
        "study",
        "points",
        "steps",
        "checks",
        "creep",
        "machine",
        "beside",
    ]
    assert list(rows["points"][0]) == ["release", "status", "value", "interval", "joined", "note", "unpooled"]
    low, high = rows["steps"][0].pop("interval")
    assert 1.8 < low < 2 < high < 2.2
    assert rows["steps"][0] == {
        "unmeasured": 0,
        "before": "0.4.8",
        "after": "0.4.9",
        "verdict": "slower",
        "ratio": 2,
        "fixed_in": "0.4.16",
        "confirmed": "2026-01-02T00:01:00.000+00:00",
        "status": "fixed",
        "now": 1,
        "phase": None,
        "cause": None,
        "commit": None,
        "detail": None,
        "workarounds": [],
        "reproducer": None,
        "reproducer_confirmed": False,
    }


@pytest.mark.parametrize(("name", "length"), [("points.csv", 70), ("steps.csv", 10)])
def test_no_csv_cell_is_a_formula(series: Path, name: str, length: int) -> None:
    with (series / name).open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == length
    assert rows[0]["benchmark"] == f"'{SUITE[-1].info.name}"
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]


def test_the_feed_holds_each_confirmed_regression_once_newest_first(series: Path) -> None:
    entries = ElementTree.parse(series / "feed.xml").findall("entry", ATOM)
    titles = [entry.findtext("title", "", ATOM) for entry in entries]
    assert titles[0] == "jax 0.10.2: dispatch.Add is 5.00× slower"
    assert len({entry.findtext("id", "", ATOM) for entry in entries}) == len(entries) == 6
    assert sum(SUITE[-1].info.name in title for title in titles) == 1
    for link in (link for entry in entries for link in entry.findall("link", ATOM)):
        assert (series / link.attrib["href"].partition("#")[0]).is_file()


@pytest.mark.parametrize(
    "name", ["a.B('x', 3)", "a.B('$HOME')", "a.B('`id`')", "a.B('\\n!')", "a.B('x')\n", HOSTILE]
)
def test_a_shell_reads_a_name_back_from_its_command(tmp_path: Path, name: str) -> None:
    command = quoted("jaxperf", "compare", "0.4.8", "0.4.9", "-b", name)
    script = f'jaxperf() {{ printf %s "$5"; }}; {command}'
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True) == name


def test_addresses_do_not_change() -> None:
    assert benchmark_page("indexing.Rows.time_call") == "benchmarks/indexing.Rows.time_call.html"
    assert benchmark_page("a.B.time_call('x', 3)") == "benchmarks/a.B.time_call-x-3-144d027d.html"


@given(st.text(), st.text())
def test_any_name_has_a_safe_address_of_its_own(first: str, second: str) -> None:
    assert slug(first).replace("-", "").replace(".", "").replace("_", "a").isalnum()
    assert slug(first).isascii() and not slug(first).startswith(".") and len(slug(first)) < 120
    assert (slug(first) == slug(second)) == (first == second)


@given(st.lists(st.floats(1e-12, 1e15), min_size=1))
def test_a_scale_holds_every_value_and_has_a_few_ticks(values: list[float]) -> None:
    for scale in (chart.linear_scale(values), chart.log_scale(values)):
        assert scale.low <= min(values) and max(values) <= scale.high
        assert 1 <= len(scale.ticks) <= 7
        assert scale.y(max(values)) <= scale.y(min(values))


@pytest.mark.parametrize(
    ("value", "typical", "expected"),
    [
        (1.05, 1, "level"),
        (1.3, 1, "s1"),
        (3, 1, "s3"),
        (0.1, 1, "f4"),
        (0, 0, "level"),
        (2, 0, "s4"),
        (0, 2, "f4"),
    ],
)
def test_shades(value: float, typical: float, expected: str) -> None:
    assert shade(Point("0.5.0", value), typical) == expected


def test_the_shipped_history_agrees_with_itself_on_every_page_and_in_every_file(tmp_path: Path) -> None:
    write_site(load_history(REPOSITORY / "docs/history")[:1], tmp_path)
    (folder,) = (path.parent for path in tmp_path.glob("*/history.json"))
    statuses = Counter()
    for one in json.loads((folder / "history.json").read_text())["benchmarks"]:
        values = {point["release"]: point["value"] for point in one["points"]}
        for step in one["steps"]:
            assert step["ratio"] == pytest.approx(values[step["after"]] / values[step["before"]], rel=1e-4)
            assert (step["status"] is not None) == (step["verdict"] == "slower")
            statuses.update(filter(None, [step["status"]]))
    with (folder / "regressions.csv").open(newline="") as stream:
        assert Counter(row["status"] for row in csv.DictReader(stream)) == statuses
    terms = ElementTree.parse(folder / "feed.xml").findall("entry/category", ATOM)
    assert Counter(term.attrib["term"] for term in terms) == statuses
    figures = re.findall(r"<dd[^>]*>(\d+)</dd>", (folder / "index.html").read_text())
    parts = [statuses[status] for status in ("fixed", "unfixed", "unsettled")]
    assert list(map(int, figures[:4])) == [sum(parts), *parts] and all(parts[:2])


@pytest.mark.parametrize("values", [[1.0], [FAILED], [0, 0], [-3.0, -1.0], [-1.0, 0.0, 5.0], [1e-9, 1e9]])
def test_odd_curves_render(tmp_path: Path, values: list[float]) -> None:
    study = [Invented(replace(one.info, type="track"), values) for one in SUITE if one.info.study]
    write_history(tmp_path, study, RELEASES[: len(values)])
    write_site(load_history(tmp_path), tmp_path / "site")
    pages = [path.read_text() for path in tmp_path.glob("site/*/**/*.html")]
    assert len(pages) == 7
    assert not [page for page in pages if "nan" in page or "inf×" in page]
