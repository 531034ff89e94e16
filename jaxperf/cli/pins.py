"""jaxperf pins"""

import argparse
from fnmatch import fnmatch

from jaxperf.progress import log
from jaxperf.targets.revisions.pin_files import is_pin_file
from jaxperf.targets.revisions.pins import releases_by_file
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Repository

Pinned = dict[tuple[str, str], str]
"""The target that each file asks for under each Python."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", help="a revision of the repository in the working folder")
    parser.add_argument("head", help="another")
    parser.add_argument(
        "files", nargs="*", help="patterns of the files to read (every lock and requirements file)"
    )


def _upgrades(before: Pinned, after: Pinned) -> list[tuple[str, str]]:
    """Return each pair of targets that a change moves between, or if it moves none, the one that it stays on."""
    latest = catalogue().find("latest").version

    def counterpart(slot: tuple[str, str], side: Pinned) -> str:
        """The other side's pin may have moved to another file."""
        return side.get(slot) or next((one for (_, python), one in side.items() if python == slot[1]), latest)

    pairs = dict.fromkeys((counterpart(slot, before), counterpart(slot, after)) for slot in before | after)
    return [pair for pair in pairs if pair[0] != pair[1]] or list(pairs)[:1] or [(latest, latest)]


def run(args: argparse.Namespace) -> int:
    """Prints a line of two targets for each upgrade. Exits 1 if neither revision pins JAX."""
    repository = Repository.here("Run pins in one.")
    trees = [Tree(repository.path, repository.commit(revision)) for revision in (args.base, args.head)]
    sides, changed = [], trees[0].differing(trees[1])
    for tree in trees:
        paths = [
            p
            for p in tree.files()
            if (any(fnmatch(p, one) for one in args.files) if args.files else is_pin_file(p))
        ]
        sides.append(pinned := releases_by_file(tree, paths, changed))
        if not pinned:
            log.warning(f"No file pins jax or jaxlib at {tree.name}, so the latest release stands in.")
    for pair in _upgrades(*sides):
        print(*pair)
    return 0 if any(sides) else 1
