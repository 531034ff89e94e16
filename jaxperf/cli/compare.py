"""jaxperf compare"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.console import Console

from jaxperf.cli import arguments, documents, markdown, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json, write_text
from jaxperf.cli.listing import list_rows
from jaxperf.errors import JaxperfError
from jaxperf.measure.compare import Comparison, compare
from jaxperf.measure.executor import Executor
from jaxperf.measure.local_executor import executor_for
from jaxperf.measure.ranking import rank
from jaxperf.progress import log
from jaxperf.records.model import Result
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = f"{arguments.PROGRAM_HELP}; or {arguments.TARGET_HELP}"
    arguments.add_two_targets(parser, "ratios are head over base", base=either)
    parser.add_argument("more", nargs="*", help="further programs, which are then all ranked")
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", metavar="FILE", help="also write a summary for a pull request")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit 1 on `unsure` too, on different results, and on anything that went unmeasured",
    )
    parser.add_argument(
        "--accept", metavar="FILE", type=Path, help="tolerated slowdowns: lines of NAME RATIO"
    )
    arguments.add_for_one_side(parser)
    arguments.add_results(parser)


def _fails(result: Result, strict: bool) -> bool:
    if strict and (result.outputs_differ or result.lost):
        return True
    if result.outweighed:
        return False
    if result.verdict == "slower" and not result.tolerated:
        return True
    is_open = result.verdict in ("slower", "unsure") and not result.accepted
    return is_open and (strict or (result.accepted is False and result.changed))


def exit_code(
    results: Sequence[Result], strict: bool, unfinished: bool = False, is_partial: bool = False
) -> int:
    """`is_partial` says that some of the program was not measured."""
    if any(_fails(result, strict) for result in results) or (strict and is_partial):
        return 1
    verdicts = {result.verdict for result in results}
    return 2 if unfinished or "failed" in verdicts or verdicts <= {"skipped"} else 0


def exit_code_of(comparison: Comparison, strict: bool) -> int:
    return exit_code(comparison.results, strict, bool(comparison.open), bool(comparison.not_measured))


def print_comparison(console: Console, comparison: Comparison) -> None:
    terminal.print_header(console, comparison.base, comparison.head)
    rows, folded = wording.arranged(comparison)
    terminal.print_results(console, rows)
    for line in folded:
        terminal.say(console, line, "dim")
    for side, output in zip(("base", "head"), comparison.printed, strict=True):
        if output.strip():
            terminal.say(console, f"\n{side} printed:", "bold")
            terminal.say(console, "\n".join(f"  {line}" for line in output.rstrip().splitlines()[-20:]))
    if comparison.differing_texts:
        terminal.say(console, "\nThe first difference in what they print:", "bold")
        for side, text in zip(("base", "head"), comparison.differing_texts, strict=True):
            terminal.say(console, f"  {side}: {text}")
    terminal.say(
        console,
        f"\n{wording.tally(comparison.results, comparison.threshold, comparison.not_measured)}",
        "bold",
    )
    for line in wording.caveats(comparison):
        terminal.say(console, line)


def sides(args: argparse.Namespace, reader: SpecReader) -> tuple[Spec, Spec]:
    return reader.sides(args.base, args.head, arguments.one_sided(args))


def document(args: argparse.Namespace, comparison: Comparison) -> documents.Document:
    return documents.comparison(comparison, bool({"output", "all"} & set(args.public)))


def _rank(args: argparse.Namespace, executor: Executor) -> int:
    if not executor.options.programs:
        raise JaxperfError(
            "Only programs can be ranked. Compare two targets, or rank releases with `jaxperf tune`."
        )
    if args.markdown or args.base_env or args.head_env or args.base_with or args.head_with:
        raise JaxperfError("--markdown and the options for one side are for two targets. Leave them out.")
    found, console = rank(executor), answer_console(args.json)
    terminal.say(console, f"The fastest is {wording.target_line(found.fastest)}", "bold")
    terminal.say(console, f"Each other one is compared with it, by {found.name}.\n")
    terminal.print_results(console, found.results, "program")
    ranking = list(map(documents.result, found.results))
    write_json(args.json, name=found.name, fastest=documents.target(found.fastest), ranking=ranking)
    return 0 if all(result.ratio for result in found.results) else 2


def run(args: argparse.Namespace) -> int:
    arguments.check_writable(args.markdown)
    executor = executor_for(arguments.options_from(args, [args.base, args.head, *args.more]))
    base_env, head_env = map(arguments.variables_from, (args.base_env, args.head_env))
    if args.list:
        return list_rows(args, executor, partial(sides, args))
    if args.more:
        return _rank(args, executor)
    comparison = compare(
        args.base,
        args.head,
        base_env=base_env,
        head_env=head_env,
        base_extras=args.base_with,
        head_extras=args.head_with,
        executor=executor,
    )
    names = {name for result in comparison.results for name in (result.name, result.name.partition("(")[0])}
    if (unused := executor.options.accept.keys() - names) and not args.bench:
        log.warning(f"{args.accept} names no benchmark of this suite: {', '.join(sorted(unused))}")
    print_comparison(answer_console(args.json, args.markdown), comparison)
    if args.markdown:
        write_text(args.markdown, markdown.comparison_report(comparison))
    write_json(args.json, **document(args, comparison))
    return exit_code_of(comparison, args.strict)
