"""jaxperf cache list, jaxperf cache prune"""

import argparse
from datetime import datetime

from jaxperf.cli.console import answer_console
from jaxperf.cli.terminal import print_table, say
from jaxperf.files import cache_dir
from jaxperf.targets.environments import cache
from jaxperf.targets.environments.downloads import remove_all_downloads
from jaxperf.targets.versions.resolver import forget_answers
from jaxperf.units import format_value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="show what is cached")
    prune = actions.add_parser(
        "prune", help="remove unfinished builds, and the least recently used over the cap"
    )
    amount = prune.add_mutually_exclusive_group()
    amount.add_argument(
        "--max-size", metavar="SIZE", help=f"such as 5GB (JAXPERF_CACHE_SIZE, or {cache.DEFAULT_CAP})"
    )
    amount.add_argument(
        "--all",
        action="store_true",
        help="remove every environment that is not in use, and all kept downloads",
    )


def run(args: argparse.Namespace) -> int:
    console = answer_console()
    if args.action == "prune":
        cap = -1 if args.all else cache.parse_size(args.max_size) if args.max_size else cache.size_cap()
        for entry in cache.prune(cap):
            say(console, f"Removed {entry.label}")
        if args.all:
            forget_answers()
            remove_all_downloads()
    entries = cache.entries()
    if args.action == "list" and entries:
        rows = [
            [
                format_value(e.size, "bytes"),
                f"{datetime.fromtimestamp(e.last_used):%F %R}",
                e.path.name,
                e.label,
            ]
            for e in reversed(entries)
        ]
        print_table(console, ["size", "last used", "folder", "holds"], rows)
    total, cap = sum(entry.size for entry in entries), cache.size_cap()
    say(
        console,
        f"{len(entries)} in {cache_dir()}: {format_value(total, 'bytes')} of {format_value(cap, 'bytes')}",
    )
    return 0
