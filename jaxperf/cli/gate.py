"""jaxperf gate"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console

from jaxperf.cli import arguments, compare, documents, markdown, terminal
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json, write_text
from jaxperf.cli.listing import list_rows
from jaxperf.errors import JaxperfError
from jaxperf.explain.gate import Blame, Differences, Gate, gate
from jaxperf.measure.local_executor import executor_for
from jaxperf.options import Options
from jaxperf.project import SETTINGS, Project, find_project
from jaxperf.suites.revisions import suite_in
from jaxperf.targets.reader import WORKING_TREE, SpecReader
from jaxperf.targets.revisions.log import fork_point
from jaxperf.targets.spec import Spec
from jaxperf.targets.versions.commits import Repository

_ACCEPTED = Path("jaxperf-accept.txt")
_MOST_NAMED = 6
_NOTHING_CHANGED = "Passed without measuring: no code, data or package that the benchmarks use has changed."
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


def _few(names: list[str]) -> list[str]:
    return [*names[:_MOST_NAMED], *[f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)]


def _blame_words(blame: Blame, differences: Differences, quoted: Callable[[str], str]) -> Iterator[str]:
    yield f"{quoted(blame.name)}: {_FAULTS[blame.fault]}."
    names = sorted(blame.packages, key=lambda name: name != "jax")
    if moves := [f"{name} {' -> '.join(differences.packages[name])}" for name in names]:
        yield f"Packages: {', '.join(map(quoted, _few(moves)))}"
    if blame.fault != "packages" and differences.files:
        yield f"Changed, of what the benchmarks use: {', '.join(map(quoted, _few(list(differences.files))))}"
    for line in blame.lines.found[:3]:
        yield f"{line.share:.0%} of the change is at {quoted(f'{line.file}:{line.line}')}: {quoted(line.source)}"


def _causes(found: Gate, quoted: Callable[[str], str]) -> list[list[str]]:
    return [
        list(_blame_words(blame, found.differences, quoted)) for blame in found.blames if found.differences
    ]


def _console(args: argparse.Namespace) -> Console:
    return answer_console(stderr="-" in (args.json, args.markdown))


def _report(args: argparse.Namespace, found: Gate) -> None:
    console, comparison = _console(args), found.comparison
    if comparison.results:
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


def _options(args: argparse.Namespace) -> Options:
    if not args.base:
        if not (repository := Repository.around(Path.cwd())):
            raise JaxperfError(
                "This is no git repository with commits. Run gate in one, or name two targets."
            )
        branch = next(iter(find_project().branches), None)
        args.base = f"git:{fork_point(repository, repository.commit('HEAD'), branch).short}"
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
    return replace(base, revision=shared(base.revision)), replace(head, revision=shared(head.revision))


def run(args: argparse.Namespace) -> int:
    arguments.check_writable(args.markdown)
    options = _options(args)
    executor = executor_for(options, suite_in(SpecReader(options).tree(args.head), options))
    if args.list:
        return list_rows(args, executor, partial(_sides, args))
    with executor.command("gate", args.base, args.head, revisits=True):
        reader = SpecReader(executor.options)
        sides = _sides(args, reader)
        found = gate(executor, reader, sides, lambda found: compare.print_comparison(_console(args), found))
    _report(args, found)
    results = found.comparison.results
    return compare.exit_code(results, args.strict, bool(found.comparison.open)) if results else 0
