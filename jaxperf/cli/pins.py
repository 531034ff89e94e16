"""jaxperf pins"""

import argparse

from jaxperf.progress import log
from jaxperf.targets.pins import pinned_targets, upgrades
from jaxperf.targets.versions.commits import Repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", help="a revision of the repository in the working folder")
    parser.add_argument("head", help="another")
    parser.add_argument(
        "files", nargs="*", help="patterns of the files to read (every lock and requirements file)"
    )


def run(args: argparse.Namespace) -> int:
    """Prints a line of two targets for each upgrade. Exits 1 if neither revision pins JAX."""
    repository = Repository.open(".")
    before, after = (
        pinned_targets(repository.commit(revision), args.files) for revision in (args.base, args.head)
    )
    for revision, pins in ((args.base, before), (args.head, after)):
        if not pins:
            log.warning(f"No file pins jax or jaxlib at {revision}, so the latest release stands in.")
    for pair in upgrades(before, after):
        print(*pair)
    return 0 if before or after else 1
