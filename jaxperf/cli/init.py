"""jaxperf init"""

import argparse
import shlex
from pathlib import Path

from jaxperf.cli.console import answer_console, plain
from jaxperf.cli.scaffold.layout import create_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="a new folder, or the top of your repository"
    )
    parser.add_argument(
        "--with",
        dest="extras",
        action="append",
        default=[],
        metavar="REQ",
        help="a package that your benchmarks need; may be repeated",
    )
    parser.add_argument(
        "--source", metavar="URL", help="what the workflows install jaxperf from, such as a git+https URL"
    )


def run(args: argparse.Namespace) -> int:
    written = create_project(args.folder, args.extras, args.source)
    lines = [f"{'wrote' if new else 'kept your'} {args.folder / name}" for name, new in written.items()]
    if not written[".gitignore"]:
        lines.append("Add .asv/, /results/* and !/results/records/ to your .gitignore.")
    if not args.source:
        lines.append(
            "The workflows need the repository variable JAXPERF_SOURCE: a git URL or a wheel of jaxperf."
        )
    lines += [
        "Put your benchmarks in benchmarks/, then:",
        f"  cd {shlex.quote(str(args.folder))}",
        "  jaxperf run 0.6.0..0.6.2",
        "  jaxperf publish",
    ]
    answer_console().print(plain("\n".join(lines)), soft_wrap=True)
    return 0
