"""`gate`: whether a revision is slower than its base, and whether its code or a package did it."""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Literal

from jaxperf.deadline import or_leave_open
from jaxperf.errors import DoesNotImportError
from jaxperf.explain import phases
from jaxperf.explain.lines import Lines
from jaxperf.explain.memory import find_temporaries
from jaxperf.explain.profiles import lines_of_a_change, watch_both
from jaxperf.explain.slowest import narrowest
from jaxperf.judge.programs import ProgramChange
from jaxperf.measure.compare import Comparison, compare_specs
from jaxperf.measure.executor import Executor
from jaxperf.measure.stopping import PAIRS_FOR_ALL, UntilVerdict
from jaxperf.measure.untracked import Sides, surveyed
from jaxperf.progress import log
from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.bisection import shows
from jaxperf.search.inquiry import Inquiry
from jaxperf.suites.case import Case
from jaxperf.suites.changes import changed_files, that_matter
from jaxperf.suites.revisions import Division
from jaxperf.targets.current import find_current
from jaxperf.targets.environments import local_packages
from jaxperf.targets.environments.local_packages import Wanted, is_jax_itself
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.revisions.pin_files import is_pin_file
from jaxperf.targets.revisions.tree import ListedTree, Tree
from jaxperf.targets.spec import Revision, Spec
from jaxperf.targets.versions.commits import Repository
from jaxperf.units import a_few

# Each takes about as long as its verdict did.
_MOST_EXPLAINED = 3
_MOST_SUSPECTS = 4
_MOST_LOCATED = 100
_IN_YOUR_ENVIRONMENT = (
    "The repository names no packages, so both sides run in your own environment. --jax chooses another."
)
Fault = Literal["code", "packages", "both"]


@dataclass(frozen=True)
class Differences:
    """What differs between two revisions, less what is known to be harmless."""

    packages: Mapping[str, tuple[str, str]]
    files: Sequence[str]
    """Each is FILE:LINE of a change, or a file or a built package as a whole."""


@dataclass
class Blame:
    name: str
    fault: Fault | None = None
    """None where the code and the packages both changed, and could not be told apart."""
    packages: Sequence[str] = ()
    """Those among which the cause lies."""
    lines: Lines = field(default_factory=Lines)
    cause: ProgramChange | None = None


@dataclass
class Gate:
    comparison: Comparison
    differences: Differences | None = None
    """None for targets that are not two revisions."""
    blames: list[Blame] = field(default_factory=list)
    is_harmless: bool = False
    """Whether it passed without measuring."""


def in_their_environment(reader: SpecReader, specs: Sequence[Spec]) -> list[Spec]:
    """Return these revisions, moved into the active environment if neither they nor the options name a package."""
    names_packages = any(
        spec.all_extras or spec.library or not spec.revision or spec.revision.problem for spec in specs
    )
    if reader.options.jax or reader.options.python or names_packages or not (own := find_current()):
        return list(specs)
    moved = partial(replace, is_jax_given=True, pythons=(), notes=(_IN_YOUR_ENVIRONMENT,))
    return [replace(spec, jax=own, revision=spec.revision and moved(spec.revision)) for spec in specs]


def runnable(executor: Executor, reader: SpecReader, read: Callable[[], Sequence[Spec]]) -> Sequence[Spec]:
    """Return what `read` gives. If today's JAX breaks a project, it gets that of its requirements' last change."""
    specs = read()
    try:
        executor.targets(specs)
    except DoesNotImportError:
        if not (revision := specs[0].revision) or revision.is_jax_given:
            raise
        commit = revision.tree.commit.hash if revision.tree.commit else "HEAD"
        files = [path for path in revision.tree.files() if is_pin_file(path)]
        reader.day = Repository(revision.tree.top).text("log", "-1", "--format=%cs", commit, "--", *files)
        log.warning(
            f"The project does not import on the newest packages that it allows. Taking those of {reader.day}, "
            "when it last changed its requirements. --jax chooses another JAX."
        )
        return read()
    return specs


def _own_projects(spec: Spec) -> dict[str, Wanted]:
    texts = [extra.text for extra in spec.all_extras if extra.text.startswith(("git:", "/"))]
    with ExitStack() as leases:
        texts += [spec.library.source] if spec.library and spec.library.source else []
        return {one.name: one for one in (local_packages.as_wanted(text, leases) for text in texts)}


def _changed_lines(path: str, trees: Sequence[Tree]) -> list[str]:
    old, new = (tree.read(path) or b"" for tree in trees)
    if not (old and new) or max(len(old), len(new)) > 200_000 or b"\0" in new:
        return [path]
    before, after = ([line.partition(b"#")[0].strip() for line in text.split(b"\n")] for text in (old, new))
    changes = SequenceMatcher(None, before, after).get_opcodes()
    return [f"{path}:{start + 1}" for kind, *_, start, _ in changes if kind != "equal"] or [path]


def _differences(specs: Sequence[Spec], targets: Sequence[TargetInfo], paths: Sequence[str]) -> Differences:
    """`paths` are the changed files of the project's own."""
    trees = [spec.revision.tree for spec in specs if spec.revision]
    code = [path for path in paths if not is_pin_file(path)]
    files = [place for path in code[:_MOST_LOCATED] for place in _changed_lines(path, trees)]
    files += code[_MOST_LOCATED:]
    old, new = ({"Python": side.python, **side.packages} for side in targets)
    before, after = map(_own_projects, specs)
    for name in before.keys() & after.keys():
        if (folder := after[name].folder) and folder.suffix != ".whl":
            del old[name], new[name]
            files += [f"the data or compiled code of {name}"] * (before[name].built != after[name].built)
    moved = {
        name: (old.get(name, "none"), new.get(name, "none"))
        for name in old | new
        if old.get(name) != new.get(name)
    }
    # Where a package has moved, the files that pin it are taken to have done no more than that.
    return Differences(moved, files if moved else [*files, *filter(is_pin_file, paths)])


@dataclass
class _Accuser:
    inquiry: Inquiry
    specs: tuple[Spec, Spec]
    targets: Sequence[TargetInfo]
    change: Result
    differences: Differences

    def _crossed(self, code: int, from_head: Sequence[str]) -> Result:
        """Compare base with one side's code on base's packages, of which some are taken from head."""
        spec, moved = self.specs[code], self.differences.packages
        assert spec.revision
        held = {name: versions[name in from_head] for name, versions in moved.items() if name != "Python"}
        held = {
            name: one
            for name, one in held.items()
            if one != "none" and "+" not in one and not is_jax_itself(name)
        }
        # JAX comes with its jaxlib, and with the Python that it ran on.
        side = any(map(is_jax_itself, from_head))
        python = self.targets[side or "Python" in from_head].python
        revision = replace(spec.revision, held=held, pythons=(python,))
        mixed = replace(spec, label="a mixture", jax=self.specs[side].jax, revision=revision)
        return self.inquiry.compare(self.specs[0], mixed, pause=PAIRS_FOR_ALL)

    def _fault(self) -> Fault | None:
        if not (self.differences.packages and self.differences.files):
            return "packages" if self.differences.packages else "code"
        log.info("Telling the code from the packages")
        of_code = self._crossed(1, ())
        if (
            shows(of_code, self.change)
            and self.change.worsening - of_code.worsening < self.change.worsening / 4
        ):
            return "code"
        if of_code.verdict == "slower":
            return "both"
        of_packages = self._crossed(0, list(self.differences.packages))
        if shows(of_packages, self.change):
            return "packages"
        if of_packages.verdict == "same":
            return "both" if of_code.verdict == "same" else "code"
        return "packages" if of_code.verdict == "same" else None

    def _guilty_packages(self) -> list[str]:
        """Try alone each that the project names. JAX moves with the packages that no file pins."""
        moved = list(self.differences.packages)
        named = {name for side in self.targets for name in side.requested}
        groups = [[name] for name in moved if name in named]
        groups += [[name for name in moved if name not in named]] * any(map(is_jax_itself, moved))
        for group in groups if 1 < len(groups) <= _MOST_SUSPECTS else ():
            log.info(f"Trying {group[0]} alone")
            if shows(self._crossed(0, group), self.change):
                return group
        return moved

    def _find_the_lines(self, blame: Blame) -> None:
        executor, case, change = self.inquiry.executor, self.inquiry.case, self.change
        if change.unit == "bytes" and not case.info.is_compiled:
            blame.lines = find_temporaries(executor, self.specs, case, change.difference)[1]
        elif case.info.type == "time" and change.basis not in ("bound", "projected"):
            profiles = watch_both(executor, self.specs, case, change)
            blame.cause = profiles.cause if profiles else None
            phase = (profiles.phase if profiles else None) or phases.phase_of(
                self.inquiry, self.specs, change
            )
            blame.lines = lines_of_a_change(self.inquiry, self.specs, change, phase, profiles)

    def fill_in(self, blame: Blame) -> None:
        blame.fault = self._fault()
        if blame.fault != "code":
            blame.packages = list(self.differences.packages)
        if blame.fault == "packages":
            blame.packages = self._guilty_packages()
        self._find_the_lines(blame)


def _to_explain(results: Sequence[Result], cases: Sequence[Case]) -> list[tuple[Case, Result]]:
    """The rows of one program share a cause, so the narrowest of them stands for all."""
    slower = {
        one.name: one for one in results if one.verdict == "slower" and not (one.accepted or one.outweighed)
    }
    programs: dict[str, list[Case]] = {}
    for case in (case for case in cases if case.name in slower):
        programs.setdefault(case.address["file"] if case.one_run or case.depth else case.name, []).append(
            case
        )

    def size(case: Case) -> float:
        return slower[case.name].worsening if slower[case.name].ratio else math.inf

    chosen = (
        narrowest([(case, slower[case.name].difference) for case in rows]) or max(rows, key=size)
        for rows in programs.values()
    )
    return [(case, slower[case.name]) for case in sorted(chosen, key=size, reverse=True)[:_MOST_EXPLAINED]]


def _revisions(base: Spec, head: Spec) -> tuple[Revision, Revision] | None:
    """None for sides that differ in more than their revisions."""
    is_alike = (base.variables, base.extras) == (head.variables, head.extras)
    return (base.revision, head.revision) if base.revision and head.revision and is_alike else None


def _with_note(spec: Spec, note: str) -> Spec:
    assert spec.revision
    return replace(spec, revision=replace(spec.revision, notes=(*spec.revision.notes, note)))


def _sorted_out(executor: Executor, specs: Sides, paths: Sequence[str]) -> tuple[Sides, list[str]]:
    """Return the sides, which name the changes that cannot show in a comparison, and the changed code and data."""
    base, head = specs
    assert head.revision
    top = head.revision.tree.top
    division, absent = Division(executor.suite, top), Tree(top).absent()
    if shared := [path for path in paths if division.is_shared(path)]:
        head = _with_note(
            head, f"Both sides run head's benchmarks, so no change to {a_few(shared)} is compared."
        )
    if missing := [path for path in paths if path in absent]:
        head = _with_note(head, f"The sparse checkout leaves out {a_few(missing)}, so neither side has that.")
    return (base, head), sorted(set(paths) - {*shared, *missing})


def gate(
    executor: Executor,
    reader: SpecReader,
    specs: Sides,
    outputs: Collection[Path],
    announce: Callable[[Comparison], None],
) -> Gate:
    """Within a command. It measures unless every change is known to be harmless.

    `outputs` are the files and folders that jaxperf writes. `announce` gets the verdicts before their causes
    are sought, which can take much longer.
    """
    options, differences = executor.options, None
    if revisions := _revisions(*specs):
        base, head = (ListedTree(one.tree.top, one.tree.commit) for one in revisions)
        given = [*options.script_args, *options.env.values(), *revisions[1].variables.values()]
        paths = that_matter(changed_files(base, head, outputs), base, head, executor.suite, given)
        if not paths:
            targets = executor.targets(specs)
            if not ((differences := _differences(specs, targets, [])).packages or differences.files):
                unmeasured = Comparison(targets[0], targets[1], (), executor.machine, options.threshold)
                return Gate(unmeasured, differences, is_harmless=True)
        specs, own = _sorted_out(executor, specs, paths)
    executor.stops_at_a_crash = True
    specs, survey = surveyed(executor, specs)
    if revisions:
        seen = {os.path.relpath(path, head.top) for path in survey.footprint["code"]}
        lent = head.untracked().difference(*(spec.revision.withheld for spec in specs if spec.revision))
        suspects = sorted((path for path in own if path not in lent), key=lambda path: path not in seen)
        differences = _differences(specs, survey.targets, suspects)
    comparison, cases = compare_specs(executor, reader, specs, survey.listing)
    announce(comparison)
    found, stop = Gate(comparison, differences), UntilVerdict.of(executor.options)
    for case, change in _to_explain(comparison.results, cases) if differences else ():
        assert differences
        found.blames.append(blame := Blame(case.name))
        with or_leave_open([]):  # The verdict stands without its cause.
            _Accuser(
                Inquiry(executor, case, stop.after(change)), specs, survey.targets, change, differences
            ).fill_in(blame)
    return found
