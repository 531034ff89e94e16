"""jaxperf bisect"""

import argparse
from typing import Any

from rich.console import Console

from jaxperf.cli import arguments, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.diagnose.bisection import Bisection, Step, bisect
from jaxperf.units import format_interval, format_ratio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", help="the older release, or git:REV")
    parser.add_argument("bad", help="the newer release, or git:REV")
    arguments.add_measuring(parser)
    parser.add_argument(
        "--scan", action="store_true", help="look at every release, for a change that came and went"
    )
    arguments.add_sources(parser)


def _step_line(step: Step) -> str:
    result = step.result
    size = f"{result.verdict} {format_ratio(result.ratio)} ({format_interval(result.interval)})"
    line = f"{step.before} -> {step.after}{' (bridged)' * step.bridged}: {size}"
    if step.stepped_round:
        line += f"; somewhere in this range, as {', '.join(step.stepped_round)} cannot run"
    elif not step.exact:
        line += "; spread over this range, with no single step that holds"
    return line + (f"; fixed in {step.fixed_in}" if step.fixed_in else "")


def _print(console: Console, found: Bisection, scan: bool) -> None:
    terminal.print_header(console, found.good, found.bad)
    terminal.print_results(console, found.ends)
    for name in dict.fromkeys(step.name for step in (*found.steps, *found.undecided)):
        terminal.say(console, f"\n{name}", "bold")
        for step in (step for step in found.steps if step.name == name):
            terminal.say(console, f"  {_step_line(step)}")
            for line in wording.culprit_lines(step.culprit):
                terminal.say(console, f"    {line}")
        for step in (step for step in found.undecided if step.name == name):
            terminal.say(
                console, f"  not confirmed: {step.before} -> {step.after}, {step.result.notes[-1]}", "dim"
            )
    if not found.steps and any(result.pairs for result in found.ends):
        searched = scan or any(result.changed for result in found.ends)
        verdicts = {result.verdict for result in found.ends}
        ends = (
            "No difference between the ends is certain"
            if "unsure" in verdicts
            else "The two ends do not differ"
        )
        advice = f"{ends}, so there is nothing to search for. --scan finds a change that came and went."
        terminal.say(console, "\nNo step was confirmed." if searched else f"\n{advice}")


def _as_json(step: Step) -> dict[str, Any]:
    fields = {name: value for name, value in vars(step).items() if name not in ("result", "culprit")}
    measured = {name: getattr(step.result, name) for name in ("verdict", "ratio", "interval")}
    return fields | measured | vars(step.culprit)


def run(args: argparse.Namespace) -> int:
    found = bisect(args.good, args.bad, arguments.options_from(args), scan=args.scan)
    _print(answer_console(stderr=args.json == "-"), found, args.scan)
    steps, undecided = ([_as_json(step) for step in group] for group in (found.steps, found.undecided))
    write_json(args.json, good=found.good, bad=found.bad, ends=found.ends, steps=steps, undecided=undecided)
    return 0 if found.steps or any(result.pairs for result in found.ends) else 2
