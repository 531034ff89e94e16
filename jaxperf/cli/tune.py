"""jaxperf tune"""

import argparse
import shlex
from typing import Any

from rich.console import Console

from jaxperf.cli import arguments, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.listing import list_rows
from jaxperf.explain.settings import option_lines
from jaxperf.explain.tune import Placing, Tuning, tune
from jaxperf.measure.local_executor import executor_for
from jaxperf.probe import jax_options
from jaxperf.probe.protocol import OPTIONS
from jaxperf.search.axes import axis_spelled
from jaxperf.units import format_ratio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "versions", help="a release, A..B, or several joined by commas; the first is the one to beat"
    )
    arguments.add_measuring(parser)


def _document(entry: Placing) -> dict[str, Any]:
    variables, result = entry.candidate.variables, entry.result
    options = jax_options.parse(variables.pop(OPTIONS, ""))
    return {
        "jax": entry.target.jax if entry.target else entry.candidate.untuned.label,
        "target": entry.candidate.untuned.label,
        "variables": variables,
        "options": options,
        "ratio": result.ratio,
        "interval": result.interval,
        "verdict": result.verdict,
        "notes": result.notes,
        "changes_results": entry.changes_results,
        "compile": entry.compile_ratio,
        "memory": entry.memory_ratio,
    }


def _words(entry: Placing) -> str:
    settings = " ".join(setting.setting for setting in entry.candidate.settings) or "untuned"
    remarks = ["it changes the results"] * entry.changes_results
    remarks += entry.result.notes if not entry.result.ratio else ()
    return "\n  ".join([f"{entry.candidate.untuned.label} {settings}", *remarks])


def _lines_to_paste(found: Tuning) -> list[str]:
    best, lines = _document(found.best), []
    if found.best.candidate.untuned != found.first.candidate.untuned and (target := found.best.target):
        library = [target.label] if found.best.candidate.untuned.library else []
        lines.append(
            shlex.join(["pip", "install", *library, f"jax=={target.jax}", f"jaxlib=={target.jaxlib}"])
        )
    lines += [f"export {name}={shlex.quote(value)}" for name, value in best["variables"].items()]
    if best["options"]:
        lines += ["# In Python, right after `import jax`:", *option_lines(best["options"])]
    return lines


def _print(console: Console, found: Tuning) -> None:
    if found.first.target:
        terminal.say(console, wording.target_line(found.first.target))
    terminal.say(console, f"{found.name}, against {found.first.candidate.untuned.label} untuned\n", "bold")
    rows = [
        [*wording.row(e.result)[:3], format_ratio(e.compile_ratio), format_ratio(e.memory_ratio), _words(e)]
        for e in found.ranking
    ]
    terminal.print_table(console, [*wording.COLUMNS[:3], "compile", "memory", "what"], rows)
    ranked = [entry.candidate for entry in found.ranking]
    if others := [entry for entry in found.screened if entry.candidate not in ranked]:
        terminal.say(console, "\nTried in a pair or two, against their own release untuned", "bold")
        rows = [[format_ratio(e.result.ratio) if e.result.ratio else "failed", _words(e)] for e in others]
        terminal.print_table(console, ["ratio", "what"], rows)
    terminal.say(console)
    for line in (*found.notes, *wording.left_open(found.open)):
        terminal.say(console, line)
    if found.best is found.first:
        terminal.say(
            console, "Nothing that was tried is confirmed to be faster with the same results.", "bold"
        )
        return
    terminal.say(console, f"The best takes {format_ratio(found.best.result.ratio)} of the time:", "bold")
    terminal.say(console, "\n".join(f"  {line}" for line in _lines_to_paste(found)))


def run(args: argparse.Namespace) -> int:
    executor = executor_for(arguments.options_from(args))
    if args.list:
        return list_rows(args, executor, lambda reader: axis_spelled(args.versions, reader).specs[:1])
    found = tune(executor, args.versions)
    _print(answer_console(stderr=args.json == "-"), found)
    listed = {name: list(map(_document, getattr(found, name))) for name in ("ranking", "screened")}
    write_json(
        args.json, name=found.name, best=_document(found.best), **listed, notes=found.notes, open=found.open
    )
    return 0
