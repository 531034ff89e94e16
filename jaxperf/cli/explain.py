"""jaxperf explain"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from jaxperf.cli import (
    advice_report,
    arguments,
    compiled_report,
    documents,
    examination_report,
    markdown,
    wording,
)
from jaxperf.cli.console import answer_console
from jaxperf.cli.explain_report import headline, markdown_of, markdown_report, print_report, print_sections
from jaxperf.cli.json_output import write_json
from jaxperf.cli.listing import list_rows
from jaxperf.cli.terminal import say
from jaxperf.errors import JaxperfError
from jaxperf.explain import evidence
from jaxperf.explain.advice.reading import Advice
from jaxperf.explain.change import Explanation, explain
from jaxperf.explain.compiled import explain_compiled
from jaxperf.explain.examine import examine
from jaxperf.measure.executor import Executor
from jaxperf.measure.local_executor import executor_for
from jaxperf.outputs import check_replaceable, write_output
from jaxperf.progress import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = f"{arguments.PROGRAM_HELP}; or {arguments.TARGET_HELP}"
    arguments.add_two_targets(parser, "leave it out to ask why it is slow, and what to change", "?", either)
    arguments.add_for_one_side(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default="jaxperf-explain", help="for the report, patch and traces"
    )


def _offer_patch(console: Console, advice: Sequence[Advice], out: Path) -> None:
    if command := advice_report.write_patch(advice, out):
        say(console, f"\nYour files are as they were. To take the measured rewrites: {command}", "bold")


def _announce(found: Explanation) -> None:
    log.info(f"So far: {found.name}: {headline(found)}")
    for line in found.lines.found[:1]:
        log.info(f"Its main line is {line.file}:{line.line}: {line.source}" if line.file else line.source)


def _examine(args: argparse.Namespace, executor: Executor) -> int:
    check_replaceable([args.out / advice_report.PATCH])
    found, console = examine(executor, args.base), answer_console(args.json)
    for line in (wording.target_line(found.target), *found.target.notes):
        say(console, line)
    say(console, f"\n{found.name}: {examination_report.headline(found)}", "bold")
    print_sections(console, examination_report.sections(found))
    _offer_patch(console, found.advice, args.out)
    write_json(args.json, **documents.examination(found))
    return 0


def _explain_compiled(args: argparse.Namespace, executor: Executor, targets: Sequence[str]) -> int:
    check_replaceable([args.out / "report.md"])
    found = explain_compiled(executor, targets, arguments.one_sided(args))
    console, header = answer_console(args.json), compiled_report.header(found)
    say(console, "\n".join(header))
    print_sections(console, sections := list(compiled_report.sections(found)))
    if args.head:
        write_output(args.out / "report.md", markdown_of([markdown.block("\n".join(header))], sections))
    write_json(args.json, **documents.compiled_explanation(found))
    return 0


def run(args: argparse.Namespace) -> int:
    targets = list(filter(None, (args.base, args.head)))
    executor = executor_for(arguments.options_from(args, targets))
    if args.list:
        return list_rows(args, executor, lambda reader: reader.specs(*targets))
    if not args.head and (args.base_env or args.head_env or args.base_with or args.head_with):
        raise JaxperfError("The options for one side need two targets. With one, use --env or --with.")
    if executor.options.compile_for:
        return _explain_compiled(args, executor, targets)
    if not args.head:
        return _examine(args, executor)
    check_replaceable(args.out / name for name in ("report.md", advice_report.PATCH, *evidence.FILES))
    found = explain(
        executor, args.base, args.head, out=args.out, one_sided=arguments.one_sided(args), on_lines=_announce
    )
    write_output(args.out / "report.md", markdown_report(found))
    console = answer_console(args.json)
    print_report(console, found)
    say(console, f"\nIn {args.out}: {', '.join(['report.md', *found.evidence.files])}")
    if any(name.endswith(".gz") for name in found.evidence.files):
        say(console, "The traces open in Perfetto (ui.perfetto.dev).")
    _offer_patch(console, found.advice, args.out)
    write_json(args.json, **documents.explanation(found))
    return 2 if found.lacks_an_answer else 0
