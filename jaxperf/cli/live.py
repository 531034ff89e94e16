"""Shows a comparison's estimates and verdicts while it runs: as a live table on a terminal, and as lines in a log."""

from collections.abc import Sequence

from rich.table import Table

from jaxperf.cli import wording
from jaxperf.cli.console import plain
from jaxperf.cli.terminal import VERDICT_STYLES
from jaxperf.progress import RowSoFar
from jaxperf.units import format_ratio

_PROVISIONAL = "so far"


def _cells(row: RowSoFar) -> tuple[str, ...]:
    verdict, ratio, interval, *rest = wording.row(row.result)
    return (verdict, ratio, interval, *rest) if row.is_final else (_PROVISIONAL, ratio, "", *rest)


def live_table(rows: Sequence[RowSoFar], height: int) -> Table:
    """Where the rows do not all fit, those that have changed most are shown."""
    known = [row for row in rows if row.result.ratio or row.is_final]
    largest = sorted(known, key=lambda row: -abs(row.result.worsening))[: max(1, height)]
    table = Table(box=None, pad_edge=False, show_header=bool(known))
    for name in wording.COLUMNS:
        table.add_column(name, no_wrap=True)
    for row in (row for row in known if row in largest):
        verdict, *rest = _cells(row)
        table.add_row(
            plain(verdict, VERDICT_STYLES.get(verdict, "")),
            *map(plain, rest),
            style=None if row.is_final else "dim",
        )
    return table


class Announcer:
    """Gives a log one line for each verdict, and one for the first estimate."""

    def __init__(self) -> None:
        self._said: set[tuple[str, str]] = set()

    def news(self, rows: Sequence[RowSoFar]) -> list[str]:
        lines = []
        if not self._said and (first := next((row for row in rows if row.result.ratio), None)):
            self._said.add((first.result.name, _PROVISIONAL))
            lines.append(
                f"A first estimate, and no verdict yet: {first.result.name} {format_ratio(first.result.ratio)}"
            )
        for row in (row for row in rows if row.is_final):
            verdict, ratio, *_, name = _cells(row)
            if (name, verdict) not in self._said:
                self._said.add((name, verdict))
                lines.append(f"{name}: {verdict}, {ratio}" if row.result.ratio else f"{name}: {verdict}")
        return lines
