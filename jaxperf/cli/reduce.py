"""jaxperf reduce"""

import argparse
from pathlib import Path

from jaxperf.cli import arguments, documents, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.listing import list_rows
from jaxperf.explain.largest import unconfirmed
from jaxperf.explain.reduce import reduce
from jaxperf.measure.local_executor import executor_for
from jaxperf.outputs import check_replaceable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_two_targets(parser, "it is the slower one")
    parser.add_argument(
        "--out", metavar="FILE.py", type=Path, default="reduced.py", help="default: reduced.py"
    )


def run(args: argparse.Namespace) -> int:
    arguments.check_writable(str(args.out))
    check_replaceable([args.out])
    executor = executor_for(arguments.options_from(args))
    arguments.refuse_to_compile(executor.options, "reduce")
    if args.list:
        return list_rows(args, executor, lambda reader: reader.specs(args.base, args.head))
    found, console = reduce(executor, args.base, args.head, args.out), answer_console(args.json)
    terminal.print_header(console, found.base, found.head)
    terminal.print_results(console, [found.original, *filter(None, [found.result])])
    terminal.say(console)
    for line in (*dict.fromkeys(found.notes), *wording.left_open(found.open)):
        terminal.say(console, line)
    if found.file and found.operations:
        before, after = found.operations
        lines = len(found.file.read_text().splitlines())
        terminal.say(
            console, f"Wrote {found.file}: {lines} lines, with {after} of {before} operations.", "bold"
        )
        terminal.say(
            console, f"It is slower in {found.phase} too. Its inputs are made up from shapes and types."
        )
    else:
        terminal.say(console, "No file was written.", "bold")
    write_json(args.json, **documents.reduction(found))
    may_be_slower = found.original.verdict == "slower" or unconfirmed(
        [found.original], (), executor.options.threshold
    )
    return 2 if may_be_slower and not found.file else 0
