"""Times `jaxperf publish` and the overview in Chromium, on a history and on ten times as much."""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from jaxperf.history.series import load_history
from jaxperf.records import store
from jaxperf.records.model import Record

_COPIES = 10
_LOADS = 5
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def renamed(record: Record, prefix: str) -> Record:
    return replace(
        record,
        benchmarks=tuple(replace(info, function=prefix + info.function) for info in record.benchmarks),
        rounds={prefix + name: rounds for name, rounds in record.rounds.items()},
        results=tuple(replace(result, name=prefix + result.name) for result in record.results),
    )


def publish(results: Path, site: Path) -> tuple[float, float]:
    """Seconds on the clock, and of processor time, which other work on the machine disturbs less."""
    started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "jaxperf", "publish", "--results", str(results), "--out", str(site)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def seconds_until_usable(browser: Browser, file: Path) -> float:
    """From the start of navigation until the scripts have run and the next frame is drawn."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(file.as_uri())
        return float(page.evaluate(_PAINTED)) / 1000


def report(browser: Browser, results: Path, site: Path) -> None:
    curves = [curve for series in load_history(results) for curve in series.curves.values()]
    points, steps = sum(len(curve.points) for curve in curves), sum(len(curve.steps) for curve in curves)
    wall, processor = publish(results, site)
    usable = median(seconds_until_usable(browser, site / "index.html") for _ in range(_LOADS))
    megabytes = sum(path.stat().st_size for path in site.rglob("*") if path.is_file()) / 1e6
    print(
        f"{len(curves)} benchmarks, {points} points, {steps} steps: publish {wall:.1f} s "
        f"({processor:.1f} s of processor time), site {megabytes:.1f} MB, overview usable in {usable:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=Path("docs/history"))
    parser.add_argument("--screenshot", type=Path, help="only save a picture of the overview")
    args = parser.parse_args()
    records = store.load_all(args.results, "sweep", "confirmation")
    if not records:
        parser.error(f"there is no history in {args.results}")
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch = Path(name)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if args.screenshot:
            publish(args.results, scratch / "site")
            page = browser.new_page(viewport={"width": 1240, "height": 1700})
            page.goto((scratch / "site/index.html").as_uri())
            page.screenshot(path=args.screenshot)
            return
        report(browser, args.results, scratch / "site")
        for copy in range(_COPIES):
            for record in records:
                store.save(renamed(record, f"copy{copy}_"), scratch / "copies")
        report(browser, scratch / "copies", scratch / "large-site")


if __name__ == "__main__":
    main()
