"""jaxperf bisect"""

import argparse
import re

from rich.console import Console

from jaxperf.cli import arguments, documents, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.listing import list_rows
from jaxperf.errors import JaxperfError
from jaxperf.measure.local_executor import executor_for
from jaxperf.progress import log
from jaxperf.search.bisect import Bisection, PlacedStep, bisect
from jaxperf.units import format_interval, format_ratio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", help="the older JAX release, NAME==VERSION, git:REV or python:PATH")
    parser.add_argument("bad", help="the newer one")
    arguments.add_measuring(parser)
    parser.add_argument(
        "--scan", action="store_true", help="look at every point, for a change that came and went"
    )
    parser.add_argument(
        "--follow",
        metavar="WORDS",
        default="",
        help="with --compile-for: look only for this change in the program, such as all-gather",
    )
    arguments.add_sources(parser)


def _ends(step: PlacedStep) -> str:
    package = f"{step.package} " if step.package and step.package != "jax" else ""
    return _shortened(f"{package}{step.before} -> {step.after}")


def _shortened(text: str) -> str:
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30}\b", r"\1", text)


def _step_line(step: PlacedStep) -> str:
    result = step.result
    size = f"{wording.verdict_word(result)} {format_ratio(result.ratio)} ({format_interval(result.interval)})"
    if step.kind in ("failure", "output", "program"):
        size = ": ".join(result.notes)
    line = f"{_ends(step)}{' (bridged)' * step.bridged}: {size}"
    if step.stepped_round:
        line += f"; somewhere in this range, as {', '.join(step.stepped_round)} cannot run"
    elif not step.exact:
        line += "; spread over this range, with no single step that holds"
    return _shortened(line + (f"; fixed in {step.fixed_in}" if step.fixed_in else ""))


def _undecided_line(step: PlacedStep) -> str:
    return "; ".join((f"undecided: {_ends(step)} may hold a change", *step.result.notes[-1:]))


def _announce(step: PlacedStep) -> None:
    log.info(f"Found a step in {step.name}: {_step_line(step)}")


def _print(console: Console, found: Bisection, scan: bool) -> None:
    terminal.print_header(console, found.good, found.bad)
    terminal.print_results(console, found.ends)
    for name in dict.fromkeys(step.name for step in (*found.steps, *found.undecided)):
        terminal.say(console, f"\n{name}", "bold")
        for step in (step for step in found.steps if step.name == name):
            terminal.say(console, f"  {_step_line(step)}")
            for line in wording.culprit_lines(step.culprit, step.package):
                terminal.say(console, f"    {line}")
        for step in (step for step in found.undecided if step.name == name):
            terminal.say(console, f"  {_undecided_line(step)}", "dim")
    if found.open:
        terminal.say(console, "\n" + "\n".join(wording.left_open(found.open)))
    elif not found.steps and any(result.pairs for result in found.ends):
        searched = scan or found.undecided or any(result.changed for result in found.ends)
        are_same = all(result.verdict == "same" for result in found.ends)
        ends = "The two ends do not differ" if are_same else "No difference between the ends is certain"
        advice = f"{ends}, so there is nothing to search for. --scan finds a change that came and went."
        terminal.say(console, "\nNo step was confirmed." if searched else f"\n{advice}")


def run(args: argparse.Namespace) -> int:
    executor = executor_for(arguments.options_from(args))
    if args.follow and not executor.options.compile_for:
        raise JaxperfError(
            "--follow names a change in a program that is compiled for a GPU. Add --compile-for h100."
        )
    if args.list:
        return list_rows(args, executor, lambda reader: reader.specs(args.good, args.bad))
    found = bisect(executor, args.good, args.bad, scan=args.scan, follow=args.follow, on_step=_announce)
    _print(answer_console(args.json), found, args.scan)
    write_json(args.json, **documents.bisection(found))
    return 0 if found.steps or any(result.pairs for result in found.ends) else 2
