"""The site of the history that ships, in real Chromium: its search, its events and its charts."""

# ruff: noqa: F811, RUF001  (fixtures are imported, and the pages write ratios with a multiplication sign)

import pytest
from conftest import REPOSITORY
from playwright.sync_api import Page, expect
from search_queries import QUERIES
from test_dashboard import browser, names, page  # noqa: F401

from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.dashboard.site import write_site
from jaxperf.history.series import load_history

ROWS = "indexing.RowIteration.time_call('eager')"


@pytest.fixture(scope="module")
def shipped(tmp_path_factory: pytest.TempPathFactory) -> str:
    folder = tmp_path_factory.mktemp("shipped")
    write_site(load_history(REPOSITORY / "docs/history")[:1], folder)
    return (folder / "epyc-2core-cpu-default").as_uri()


def test_search_finds_what_people_type(page: Page, shipped: str) -> None:
    page.goto(f"{shipped}/index.html")
    for query in ("x[i]", "for loop", "iterate rows", "__getitem__", "0.4.9", "rowitreation"):
        page.get_by_role("searchbox").fill(query)
        assert "indexing.RowIteration('eager')" in names(page, "#results"), query
    expect(page.locator("#results h2")).to_contain_text("Near matches")


def test_nine_in_ten_problems_find_their_benchmark_among_the_first_three(page: Page, shipped: str) -> None:
    page.goto(f"{shipped}/index.html")
    missed = {}
    for query, wanted in QUERIES.items():
        page.get_by_role("searchbox").fill(query)
        if not any(name.startswith(wanted) for name in names(page, "#results")[:3]):
            missed[query] = names(page, "#results")[:3]
    assert len(missed) <= 3 and not missed.keys() & list(QUERIES)[:3], missed
    page.get_by_role("searchbox").fill("indexing")
    assert page.locator(".area a:visible").count() < 20
    page.get_by_role("searchbox").fill("row iteration eager 0.4.9")
    expect(page.locator("#results .outcome").first).to_contain_text("slower in 0.4.9†. Fixed in 0.4.16")


@pytest.mark.parametrize("width", [360, 1200])
def test_a_link_opens_on_its_release_where_one_cause_is_one_event(
    page: Page, shipped: str, width: int
) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{shipped}/index.html?release=0.4.33")
    expect(page.locator("#newest h2")).to_have_text("What 0.4.33 changed")
    event = page.locator("#newest .event", has_text="0.4.33: the new CPU runtime")
    expect(event.locator("li").first).to_be_hidden()
    event.locator("summary").click()
    expect(event.locator("li").nth(9)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.goto(f"{shipped}/releases.html?release=0.4.33")
    expect(page.locator("section:target h2")).to_be_in_viewport()
    page.goto(f"{shipped}/upgrade.html?release=0.4.33")
    expect(page.locator("#summary")).to_contain_text("From 0.4.31 to 0.4.33")


def test_unfixed_regressions_are_ranked_by_the_figure_that_they_show(page: Page, shipped: str) -> None:
    page.goto(f"{shipped}/index.html?all=unfixed")
    badges = page.locator("#unfixed > ol > li > .size .badge").all_text_contents()
    sizes = [float(text.partition("×")[0]) for text in badges]
    assert len(sizes) > 10 and sizes == sorted(sizes, reverse=True)


def test_the_tip_has_the_interval_and_goes_away_and_a_tap_leaves_the_page_where_it_is(
    browser, shipped
) -> None:
    with browser.new_context(has_touch=True, viewport={"width": 360, "height": 740}) as context:
        page = context.new_page()
        page.goto(f"{shipped}/{benchmark_page(ROWS)}")
        chart, tip = page.get_by_role("slider"), page.locator("#tip")
        chart.scroll_into_view_if_needed()
        top, step = page.evaluate("scrollY"), page.locator("[data-step]").first.bounding_box()
        for dismiss in (lambda: page.keyboard.press("Escape"), lambda: page.evaluate("scrollBy(0, 40)")):
            page.touchscreen.tap(step["x"] + step["width"] / 2, step["y"] + 30)
            expect(tip).to_be_visible()
            expect(tip).to_contain_text("90% interval")
            assert page.evaluate("scrollY") == top
            dismiss()
            expect(tip).to_be_hidden()


def test_a_page_says_when_it_was_measured_and_has_a_report_and_a_source_that_stand_alone(
    page: Page, shipped
) -> None:
    page.goto(f"{shipped}/{benchmark_page('indexing.Gather.time_call')}")
    expect(page.locator("#dates")).to_contain_text("Measured")
    expect(page.locator("#install")).to_contain_text("pip install")
    page.locator("[id='step-0.12.1'] summary").click()
    expect(page.locator("[id='step-0.12.1'] .report .command")).to_contain_text("compare 0.12.0.1 latest -b")
    expect(page.locator("[id='step-0.12.1'] .paste")).to_contain_text("slower in jax 0.12.1 than in 0.12.0.1")
    expect(page.locator("#source pre")).to_contain_text("import jax")


def test_show_all_survives_back_and_a_picked_release_is_kept(page: Page, shipped: str) -> None:
    page.goto(f"{shipped}/index.html")
    page.locator("#unfixed [data-more]").click()
    page.locator("[data-release='0.4.33']").click()
    page.locator("#unfixed .more a").last.click()
    page.go_back()
    page.reload()
    expect(page.locator("#unfixed .more").last).to_be_visible()
    expect(page.locator("#picked")).to_have_value("0.4.33")
    first = names(page, "#creep")
    page.locator("#creep [data-more]").click()
    assert set(first) < set(names(page, "#creep"))


def test_on_a_phone_the_chart_can_be_read_and_tables_keep_their_heads(page: Page, shipped: str) -> None:
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{shipped}/{benchmark_page('indexing.RowCalls.track_count')}")
    page.get_by_role("slider").focus()
    for key in ("Home", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#tip")).to_contain_text("jax 0.4.9†")
    page.keyboard.press("Enter")
    expect(page.locator("article:target h3")).to_contain_text("0.4.8† → 0.4.9†")
    page.locator("#points .scrolls").evaluate("box => { box.scrollIntoView(); box.scrollTo(999, 9999) }")
    for cell in ("thead th:first-child", "thead th:last-child", "tbody tr:last-child th"):
        expect(page.locator(f"#points {cell}")).to_be_in_viewport(ratio=0.9)
