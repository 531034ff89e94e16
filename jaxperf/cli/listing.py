"""--list: a suite's rows, before anyone pays for them."""

import argparse
from collections.abc import Callable, Sequence

from jaxperf.cli import documents, terminal
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.measure.executor import Executor
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec


def list_rows(
    args: argparse.Namespace, executor: Executor, choose: Callable[[SpecReader], Sequence[Spec]]
) -> int:
    with executor.command("list"):
        listing = executor.survey(choose(SpecReader(executor.options)), rehearse=False).listing
    console = answer_console(args.json)
    for case in listing.cases:
        terminal.say(console, case.name)
    for name, cause in listing.broken.items():
        terminal.say(console, f"{name}: {cause}", "bold magenta")
    write_json(
        args.json,
        benchmarks=[documents.benchmark(case.info) for case in listing.cases],
        broken=listing.broken,
    )
    return 2 if listing.broken else 0
