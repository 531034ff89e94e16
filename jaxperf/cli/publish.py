"""jaxperf publish"""

import argparse
from pathlib import Path

from jaxperf.cli.console import answer_console, plain
from jaxperf.project import find_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--results", type=Path, metavar="DIR", help="the history to read (default: asv's results_dir)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the site's folder (default: asv's html_dir)")
    parser.add_argument(
        "--commit-url",
        metavar="URL",
        help="links to a library's commits start with this (asv's show_commit_url, or the repository's host)",
    )


def run(args: argparse.Namespace) -> int:
    from jaxperf.asv_plugin.publish import publish

    project = find_project()
    out = args.out or project.html
    history = publish(args.results or project.results, out, args.commit_url or project.commit_url, project)
    console = answer_console()
    for series in history:
        steps = sum(len(curve.steps) for curve in series.curves.values())
        counts = f"benchmarks {len(series.curves)}, {series.axis.kind}s {len(series.releases)}, confirmed steps {steps}"
        console.print(plain(f"{series.name} ({series.device}, {series.size} size): {counts}"))
    console.print(plain(f"Open {out / 'index.html'} in a browser."), soft_wrap=True)
    return 0
