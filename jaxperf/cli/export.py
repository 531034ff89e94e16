"""jaxperf export"""

import argparse
import shlex
from pathlib import Path

from jaxperf.cli.console import answer_console, plain
from jaxperf.errors import JaxperfError
from jaxperf.project import find_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "record",
        nargs="?",
        type=Path,
        metavar="RECORD",
        help="a record file (default: the latest comparison)",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the asv folder to write")
    parser.add_argument(
        "--results", type=Path, metavar="DIR", help="where to look for records (default: asv's results_dir)"
    )


def run(args: argparse.Namespace) -> int:
    from jaxperf.asv_plugin.comparison import export_comparison
    from jaxperf.records import store

    results = args.results or find_project().results
    paths = [args.record] if args.record else store.paths(results, "comparison")
    if not paths:
        raise JaxperfError(
            f"There is no comparison in {results}. Run `jaxperf compare`, or name a record file."
        )
    record = store.load(paths[-1])
    if record.kind == "sweep":
        raise JaxperfError(
            f"{paths[-1]} is part of a sweep, which `jaxperf run` exports itself. Name a comparison."
        )
    export_comparison(record, args.out, results)
    console = answer_console()
    console.print(
        plain(f"Exported {record.targets[0].label} as base and {record.targets[-1].label} as head. Try:")
    )
    console.print(plain(f"  cd {shlex.quote(str(args.out))} && asv compare base head"), soft_wrap=True)
    return 0
