"""jaxperf gate"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from jaxperf.cli import arguments, compare, documents, markdown, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json, write_text
from jaxperf.cli.listing import list_rows
from jaxperf.errors import JaxperfError
from jaxperf.explain.gate import Blame, Differences, Gate, gate, in_their_environment, runnable
from jaxperf.measure.local_executor import executor_for
from jaxperf.options import Options
from jaxperf.project import SETTINGS, Project, find_project
from jaxperf.suites.changes import changed_files, is_prose
from jaxperf.suites.revisions import suite_in
from jaxperf.targets.reader import WORKING_TREE, SpecReader
from jaxperf.targets.revisions.log import fork_point
from jaxperf.targets.revisions.tree import ListedTree, Tree
from jaxperf.targets.spec import Spec
from jaxperf.targets.versions.commits import Repository
from jaxperf.units import a_few

_ACCEPTED = Path("jaxperf-accept.txt")
_NOTHING_CHANGED = (
    "Passed without measuring: nothing has changed but prose, comments, formatting or local names."
)
_FAULTS = {
    "code": "the code did it",
    "packages": "a package did it",
    "both": "the code and the packages did it together",
    None: "the code or a package did it, and they could not be told apart",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", nargs="?", help="a revision (where this work left the default branch)")
    parser.add_argument("head", nargs="?", default=WORKING_TREE, help="another (the working tree)")
    arguments.add_for_any_target(parser)
    compare.add_options(parser)


def _blame_words(blame: Blame, differences: Differences, quoted: Callable[[str], str]) -> Iterator[str]:
    yield f"{quoted(blame.name)}: {_FAULTS[blame.fault]}."
    if blame.cause:
        yield f"What changed: {quoted(wording.placed_change(blame.cause))}"
    names = sorted(blame.packages, key=lambda name: name != "jax")
    if moves := [f"{name} {' -> '.join(differences.packages[name])}" for name in names]:
        yield f"Packages: {a_few(moves, quoted)}"
    if blame.fault != "packages" and differences.files:
        yield f"Changed: {a_few(differences.files, quoted)}"
    for line in blame.lines.found[:3]:
        yield f"{line.share:.0%} of the change is at {quoted(f'{line.file}:{line.line}')}: {quoted(line.source)}"


def _causes(found: Gate, quoted: Callable[[str], str]) -> list[list[str]]:
    return [
        list(_blame_words(blame, found.differences, quoted)) for blame in found.blames if found.differences
    ]


def _report(args: argparse.Namespace, found: Gate) -> None:
    console, comparison = answer_console(args.json, args.markdown), found.comparison
    if not found.is_harmless:
        for words in _causes(found, str):
            terminal.say(console, "\n" + "\n  ".join(words))
        summary = markdown.comparison_report(
            comparison, ["\n- ".join(words) for words in _causes(found, markdown.code)]
        )
    else:
        terminal.print_header(console, comparison.base, comparison.head)
        terminal.say(console, _NOTHING_CHANGED, "bold")
        summary = f"### jaxperf: passed\n\n{_NOTHING_CHANGED}\n\n{markdown.header(comparison.base, comparison.head)}\n"
    if args.markdown:
        write_text(args.markdown, summary)
    write_json(args.json, **compare.document(args, comparison), **documents.causes(found))


def _outputs(args: argparse.Namespace) -> list[Path]:
    records = (Path(folder, "records") for folder in (args.results, find_project().results) if folder)
    return [Path(path).resolve() for path in (*records, args.json, args.markdown) if path]


def _usual_base(args: argparse.Namespace) -> str:
    repository = Repository.here("Run gate in one, or name two targets.")
    if not (branch := next(iter(find_project().branches), repository.default_branch)):
        raise JaxperfError(
            "There is no base to compare with, as nothing here says which branch is the default. Name it, as in "
            f"`jaxperf gate develop`, or as `branches` in {SETTINGS}. A clone of one branch must fetch it first."
        )
    base = fork_point(repository, last := repository.commit("HEAD"), branch)
    if base == last and repository.current_branch in (branch, "HEAD"):
        on_disk = ListedTree(repository.path)
        edited = set(changed_files(Tree(repository.path, last), on_disk, _outputs(args)))
        if not edited - {path for path in on_disk.untracked() if is_prose(path)}:
            raise JaxperfError(
                f"There is no base to compare with: this is {branch} itself, with no edits and no commits that "
                "are known to be new. Name the base, as in `jaxperf gate HEAD~1`."
            )
    return f"git:{base.short}"


def _options(args: argparse.Namespace) -> Options:
    args.base = args.base or _usual_base(args)
    args.accept = args.accept or (_ACCEPTED if _ACCEPTED.is_file() else None)
    options = arguments.options_from(args)
    if not options.suite and SpecReader(options).tree(args.head):
        raise JaxperfError(
            f"No benchmarks, tests or training script were found in {os.getcwd()}. Name them with --suite, or as "
            f"`suite` in {SETTINGS}; `jaxperf init` writes an example."
        )
    # A pull request is no part of the history, whose folder may be committed.
    return replace(options, results=args.results or Project.results)


def _sides(args: argparse.Namespace, reader: SpecReader) -> tuple[Spec, Spec]:
    base, head = compare.sides(args, reader)
    if not (base.revision and head.revision):
        return base, head
    shared = partial(replace, benchmarks_of=head.revision.tree.commit)
    base, head = in_their_environment(reader, [base, head])
    assert base.revision and head.revision
    return replace(base, revision=shared(base.revision)), replace(head, revision=shared(head.revision))


def run(args: argparse.Namespace) -> int:
    arguments.check_writable(args.markdown)
    options = _options(args)
    executor = executor_for(options, suite_in(SpecReader(options).tree(args.head), options))
    if args.list:
        return list_rows(args, executor, partial(_sides, args))
    with executor.command("gate", args.base, args.head, revisits=True):
        reader = SpecReader(executor.options)
        base, head = runnable(executor, reader, partial(_sides, args, reader))
        announce = partial(compare.print_comparison, answer_console(args.json, args.markdown))
        found = gate(executor, reader, (base, head), _outputs(args), announce)
    _report(args, found)
    return 0 if found.is_harmless else compare.exit_code_of(found.comparison, args.strict)
