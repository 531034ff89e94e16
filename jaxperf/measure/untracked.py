"""Files that git does not track belong to the working tree. A commit gets only those that it cannot run without."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from jaxperf.measure.executor import Executor, Survey
from jaxperf.progress import log
from jaxperf.suites.revisions import Division
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Spec
from jaxperf.units import a_few

# Each group that is tried alone costs a rehearsal.
_MOST_GROUPS = 8
Sides = tuple[Spec, Spec]


def _groups(paths: Sequence[str]) -> list[list[str]]:
    """Numbered files stay together, as a short run reads only the first. Very many files go by folder and suffix."""
    by_name, by_kind = defaultdict(list), defaultdict(list)
    for path in paths:
        by_name[re.sub(r"\d+", "", path)].append(path)
        by_kind[PurePosixPath(path).parent.parts[:1], PurePosixPath(path).suffix].append(path)
    return list(by_name.values() if len(by_name) <= _MOST_GROUPS else by_kind.values())


def _seen(survey: Survey, tree: Tree) -> set[str]:
    return {os.path.relpath(name, tree.top) for names in survey.footprint.uses.values() for name in names}


def _with_only(specs: Sides, untracked: Sequence[str], lent: Sequence[Sequence[str]]) -> Sides:
    given = sorted(path for group in lent for path in group)

    def side(spec: Spec) -> Spec:
        if not (spec.revision and spec.revision.tree.commit):
            return spec
        notes = spec.revision.notes
        if given:
            notes += (f"Both sides get the untracked {a_few(given)}, as {spec.label} cannot run otherwise.",)
        withheld = tuple(sorted(set(untracked) - set(given)))
        return replace(spec, revision=replace(spec.revision, withheld=withheld, notes=notes))

    return side(specs[0]), side(specs[1])


def surveyed(executor: Executor, specs: Sides) -> tuple[Sides, Survey]:
    """Return the sides as they are to be measured, and their survey."""
    trees = [spec.revision.tree for spec in specs if spec.revision and spec.revision.has_code]
    if len(trees) != 2 or bool(trees[0].commit) == bool(trees[1].commit):
        return specs, executor.survey(specs)
    on_disk, division = Tree(trees[0].top), Division(executor.suite, trees[0].top)
    untracked = sorted(path for path in on_disk.untracked() if not division.is_shared(path))

    def attempt(lent: Sequence[Sequence[str]]) -> tuple[Sides, Survey]:
        sides = _with_only(specs, untracked, lent)
        return sides, executor.survey(sides)

    best, lent = attempt([]), []
    if not (untracked and best[1].lone_failures):
        return best
    log.info("One side fails. Finding out whether it needs a file that git does not track")
    groups, seen = _groups(untracked), _seen(best[1], on_disk)
    likely = [group for group in groups if not seen.isdisjoint(group)]
    for choice in [likely, groups] if 0 < len(likely) < len(groups) else [groups]:
        if best[1].lone_failures and (found := attempt(choice))[1].lone_failures < best[1].lone_failures:
            best, lent = found, choice
    # A file that both sides get without need could be the very change that is slower.
    for group in sorted(lent, key=len)[:_MOST_GROUPS]:
        fewer = [other for other in lent if other is not group]
        if fewer and (found := attempt(fewer))[1].lone_failures <= best[1].lone_failures:
            best, lent = found, fewer
    return best
