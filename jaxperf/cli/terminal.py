"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxperf.cli import wording
from jaxperf.cli.console import plain
from jaxperf.records.model import Result, TargetInfo

VERDICT_STYLES = {
    "slower": "bold red",
    "larger": "bold red",
    "faster": "green",
    "smaller": "green",
    "unsure": "yellow",
    "failed": "bold magenta",
    "skipped": "dim",
}


def say(console: Console, text: str = "", style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def print_table(console: Console, columns: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """The last column holds the long text, and alone may wrap."""
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(plain(name), no_wrap=name != columns[-1], overflow="fold")
    for cells in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in cells))
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def print_header(console: Console, base: TargetInfo, head: TargetInfo) -> None:
    for name, text in wording.header(base, head):
        say(console, f"{name}: {text}")
    if base.bridged or head.bridged:
        say(console, wording.BRIDGE_NOTE, "dim")
    say(console)


def print_results(console: Console, results: Sequence[Result], subject: str = "benchmark") -> None:
    rows: list[list[str | Text]] = []
    shown, shared_notes = wording.with_each_note_once(wording.without_repeats(results))
    for result in shown:
        verdict, *numbers, name = wording.row(result)
        notes = (plain(f"\n  {note}", "dim") for note in result.notes)
        rows.append(
            [plain(verdict, VERDICT_STYLES.get(verdict, "")), *numbers, Text.assemble(plain(name), *notes)]
        )
    print_table(console, (*wording.COLUMNS[:-1], subject), rows)
    for line in shared_notes:
        say(console, line, "dim")
