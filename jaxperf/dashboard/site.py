"""Renders every page and download of the site into a folder."""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from jaxperf.dashboard import addresses, changes, chart, downloads, excerpts, heatmap, wording
from jaxperf.dashboard.bug_report import as_one_file, bug_report, reproducer_source
from jaxperf.dashboard.search import search_index
from jaxperf.dashboard.standings import standings_by_study
from jaxperf.dashboard.summaries import summaries
from jaxperf.dashboard.timeline import timeline
from jaxperf.dashboard.upgrade import upgrade_data
from jaxperf.history import trend
from jaxperf.history.areas import AREAS
from jaxperf.history.curve import JUMP, what_changed
from jaxperf.history.series import Series
from jaxperf.units import format_value

_STATIC = Path(__file__).with_name("static")
# XML forbids these, even escaped. Error output brings them in.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters["lookup"] = lambda key, table: table[key]
    templates.globals.update(
        JUMP=JUMP,
        addresses=addresses,
        bug_report=bug_report,
        as_one_file=as_one_file,
        reproducer_source=reproducer_source,
        timeline=timeline,
        AREAS=AREAS,
        changes=changes,
        chart=chart,
        excerpts=excerpts,
        what_changed=what_changed,
        heatmap=heatmap,
        wording=wording,
        format_value=format_value,
        urn=lambda *parts: uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(parts)).urn,
    )
    return templates


def _page(template: str, root: str, **context: Any) -> str:
    """`root` leads from the page to the site's top. Every link is relative, so any prefix works."""
    home = f"{root}{addresses.series_folder(context['series'])}/"
    page = _templates().get_template(template).render(context, root=root, home=home, template=template)
    return _UNPRINTABLE.sub("?", page)


def _series_files(
    series: Series, history: Sequence[Series], in_front: bool, has_asv: bool, commit_url: str
) -> Iterator[tuple[str, str]]:
    folder = addresses.series_folder(series)
    drawn = excerpts.of_series(series)
    studies = standings_by_study(drawn)
    labels = {name: wording.release_label(target) for name, target in series.releases.items()}
    page = partial(
        _page,
        series=series,
        history=history,
        has_asv=has_asv,
        axis=series.axis,
        package=series.axis.package,
        product="JAX" if series.axis.package == "jax" else series.axis.package,
        commit_link=partial(wording.commit_link, series, commit_url=commit_url),
        studies=studies,
        labels=labels,
        x=chart.columns(drawn.releases),
        sparkline=excerpts.Sparklines(series),
        surroundings=changes.surroundings(series),
        dates=wording.dates_words(series.curves.values()),
        summaries=summaries(series),
    )
    overview = partial(
        page,
        "overview.html",
        modules=heatmap.rows_by_module(drawn),
        overall=trend.overall(series),
        trends=trend.by_area(series),
    )
    if in_front:
        yield "index.html", overview("")
    yield f"{folder}/index.html", overview("../")
    yield (
        f"{folder}/upgrade.html",
        page("upgrade.html", "../", data=upgrade_data(series, labels, list(drawn.releases))),
    )
    for name in ("releases.html", "studies.html", "feed.xml"):
        yield f"{folder}/{name}", page(name, "../")
    for name, curve in series.curves.items():
        yield f"{folder}/{addresses.benchmark_page(name)}", page("benchmark.html", "../../", curve=curve)
    yield f"{folder}/search-index.js", search_index(series, labels)
    for name, content in downloads.files(series).items():
        yield f"{folder}/{name}", content


def _prominence(series: Series) -> tuple[bool, bool, int]:
    """What `asv run` measured has no reference and confirms nothing, so even a short paired series goes before it."""
    points = sum(len(curve.points) for curve in series.curves.values())
    return bool(series.reference), series.is_tracked, points


def write_site(history: Sequence[Series], out: Path, commit_url: str = "", has_asv: bool = False) -> None:
    """Write every series' pages, and the most prominent one's overview as the front page."""
    front = max(history, key=_prominence)

    def write(name: str, content: str) -> None:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content.encode(errors="replace"))

    for series in history:
        for name, content in _series_files(series, history, series is front, has_asv, commit_url):
            write(name, content)
    for path in _STATIC.iterdir():
        write(f"static/{path.name}", path.read_text("utf-8"))
    listed = [
        {"folder": addresses.series_folder(s), "machine": s.machine.name, "device": s.device, "size": s.size}
        | {"name": s.name, "package": s.axis.package, "axis": s.axis.kind}
        for s in history
    ]
    write("series.json", json.dumps({"schema": downloads.SCHEMA, "series": listed}))
