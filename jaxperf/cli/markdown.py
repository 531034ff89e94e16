"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from jaxperf.cli import wording
from jaxperf.measure.compare import Comparison
from jaxperf.records.model import Result, TargetInfo


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    """Inline code, where no link, mention or tag takes effect."""
    text = " ".join(text.split())
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}" if text else ""


def block(text: str, language: str = "text") -> str:
    return f"{_fence(text, 3)}{language}\n{text.rstrip()}\n{_fence(text, 3)}"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    # Doubled, so that no backslash of the user's can undo the one that guards a bar.
    escaped = [[re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *escaped])


def header(base: TargetInfo, head: TargetInfo) -> str:
    lines = [f"- {name}: {code(text)}" for name, text in wording.header(base, head)]
    return "\n".join(lines + [f"- {wording.BRIDGE_NOTE}"] * (base.bridged or head.bridged))


def results_table(results: Sequence[Result], subject: str = "benchmark") -> str:
    rows = []
    for result in wording.without_repeats(results):
        verdict, ratio, interval, base, head, name = wording.row(result)
        values = (
            (base, head) if result.unit in ("seconds", "bytes", "count", "") else (code(base), code(head))
        )
        shown = f"**{verdict}**" if verdict in ("slower", "larger", "failed") else verdict
        rows.append([shown, ratio, interval, *values, "<br>".join(map(code, (name, *result.notes)))])
    return table((*wording.COLUMNS[:-1], subject), rows)


def comparison_report(comparison: Comparison, causes: Sequence[str] = ()) -> str:
    """`causes` are paragraphs of Markdown, which come first."""
    notable = [result for result in comparison.results if result.verdict != "same" or result.outputs_differ]
    same = [result for result in comparison.results if result not in notable]
    parts = [
        f"### jaxperf: {wording.tally(comparison.results, comparison.threshold, comparison.not_measured)}"
    ]
    parts += causes
    parts.append(
        f"{header(comparison.base, comparison.head)}\n- machine: {code(wording.machine_line(comparison.machine))}"
    )
    parts += map(code, wording.caveats(comparison))
    if notable:
        parts.append(results_table(notable))
    if same:
        parts.append(f"<details><summary>{len(same)} same</summary>\n\n{results_table(same)}\n\n</details>")
    return "\n\n".join(parts) + "\n"
