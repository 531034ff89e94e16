"""jaxperf tune"""

import argparse
import shlex
from typing import Any

from rich.console import Console

from jaxperf.cli import advice_report, arguments, documents, terminal, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.listing import list_rows
from jaxperf.explain.settings import option_lines
from jaxperf.explain.tune import Placing, Tuning, tune
from jaxperf.measure.local_executor import executor_for
from jaxperf.probe import jax_options
from jaxperf.probe.protocol import OPTIONS
from jaxperf.search.axes import axis_spelled
from jaxperf.units import format_ratio, format_value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "versions",
        help="a program; or current, a release, A..B, or several joined by commas, of which the first is to be beaten",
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
        "verdict": "runs" if entry.cures else result.verdict,
        "value": result.head,
        "notes": result.notes,
        "changes_results": entry.changes_results,
        "compile": entry.compile_ratio,
        "memory": entry.memory_ratio,
        "compile_seconds": entry.compile_seconds,
        "memory_bytes": entry.memory_bytes,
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
    if found.advice:
        terminal.say(
            console, "No flag can win as much as this change to your code; `explain` measures it:", "bold"
        )
        terminal.say(
            console, "\n".join(advice_report.lines(found.advice, found.first.candidate.untuned.label)) + "\n"
        )
    terminal.say(console, f"{found.name}, against {found.first.candidate.untuned.label} untuned\n", "bold")
    rows = [
        [
            _document(e)["verdict"],
            *wording.row(e.result)[1:3],
            format_value(e.result.head, e.result.unit),
            format_value(e.compile_seconds, "seconds"),
            format_value(e.memory_bytes, "bytes"),
            _words(e),
        ]
        for e in found.ranking
    ]
    terminal.print_table(console, [*wording.COLUMNS[:3], "time", "compile", "memory", "what"], rows)
    ranked = [entry.candidate for entry in found.ranking]
    if others := [entry for entry in found.screened if entry.candidate not in ranked]:
        terminal.say(console, "\nTried briefly, against their own release untuned", "bold")
        rows = [[format_ratio(e.result.ratio) if e.result.ratio else "failed", _words(e)] for e in others]
        terminal.print_table(console, ["ratio", "what"], rows)
    terminal.say(console)
    for line in (*found.notes, *wording.left_open(found.open)):
        terminal.say(console, line)
    if found.move_to:
        verb = "Stay on" if found.move_to.candidate.untuned == found.first.candidate.untuned else "Move to"
        terminal.say(
            console, f"{verb} {_words(found.move_to)}: the newest that is no slower, with the same results."
        )
    if found.best is found.first:
        aim = "cure it" if found.first.result.verdict == "failed" else "be faster with the same results"
        terminal.say(console, f"Nothing that was tried is confirmed to {aim}.", "bold")
        return
    gain = f"The best takes {format_ratio(found.best.result.ratio)} of the time:"
    terminal.say(console, "With this it runs:" if found.best.cures else gain, "bold")
    terminal.say(console, "\n".join(f"  {line}" for line in _lines_to_paste(found)))


def run(args: argparse.Namespace) -> int:
    executor = executor_for(arguments.options_from(args, [args.versions]))
    arguments.refuse_to_compile(executor.options, "tune")
    if args.list:
        return list_rows(args, executor, lambda reader: axis_spelled(args.versions, reader).specs[:1])
    found = tune(executor, args.versions)
    _print(answer_console(args.json), found)
    listed = {name: list(map(_document, getattr(found, name))) for name in ("ranking", "screened")}
    write_json(
        args.json,
        name=found.name,
        best=_document(found.best),
        **listed,
        move_to=found.move_to and _document(found.move_to),
        advice=documents.advice(found.advice),
        notes=found.notes,
        open=found.open,
    )
    return 0
