"""jaxperf versions"""

import argparse
from pathlib import Path

from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.terminal import print_table
from jaxperf.files import write_atomically
from jaxperf.targets.environments.pythons import installed_python
from jaxperf.targets.environments.recipes import is_bridged
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.pinning import generate_catalogue, pythons_after


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", help="also write JSON; - is standard output")
    parser.add_argument(
        "--regenerate", metavar="FILE", type=Path, help="rebuild the catalogue from the index"
    )


def run(args: argparse.Namespace) -> int:
    if args.regenerate:
        write_atomically(
            args.regenerate, generate_catalogue(pythons_after(catalogue().releases), catalogue().yanked)
        )
        return 0
    catalogue().refresh()
    entries, rows = [], []
    for release in catalogue().only_available(catalogue().releases):
        bridged = is_bridged(release)
        jaxlib = release.stand_in if bridged else release.jaxlib
        python = next(filter(installed_python, release.pythons), release.pythons[0])
        entry = {
            "jax": release.version,
            "jaxlib": jaxlib,
            "python": python,
            "date": release.date,
            "bridged": bridged,
        }
        entries.append(
            entry | {"pythons": release.pythons, "packages": release.pins[python] | {"jaxlib": jaxlib}}
        )
        shown = f"{jaxlib} (bridged; its own was {release.jaxlib})" if bridged else release.jaxlib
        rows.append([release.version, release.date, " ".join(release.pythons), shown])
    if args.json != "-":
        print_table(answer_console(), ["jax", "date", "Python", "jaxlib"], rows)
    write_json(args.json, releases=entries)
    return 0
