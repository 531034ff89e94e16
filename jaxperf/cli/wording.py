"""Phrases that the terminal and Markdown share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from jaxperf.explain.lines import shown_path
from jaxperf.judge.programs import ProgramChange
from jaxperf.measure.compare import Comparison, differences
from jaxperf.probe.outline.facts import Unmeasured
from jaxperf.records.model import AxisInfo, Machine, Result, TargetInfo
from jaxperf.search.culprit import Culprit
from jaxperf.search.dependencies import differing
from jaxperf.units import a_few, format_interval, format_ratio, format_value

COLUMNS = ("verdict", "ratio", "90% interval", "base", "head", "benchmark")
BRIDGE_NOTE = (
    "Bridged: the release's own jaxlib has left the index, so it ran on a later one. "
    "Changes inside jaxlib are not seen."
)
_MOST_VERSIONS = 12
_MOST_NAMES = 8
_MOST_CHANGES = 5


def target_line(target: TargetInfo) -> str:
    name = f"jax {target.jax}" if target.label == target.jax else f"{target.label}: jax {target.jax}"
    parts = [
        name,
        f"jaxlib {target.jaxlib}" + " (bridged)" * target.bridged,
        f"Python {target.python}",
        target.device,
    ]
    parts += [f"with {extra}" for extra in target.extras]
    if versions := [f"{name} {target.packages[name]}" for name in target.requested]:
        more = [f"and {len(versions) - _MOST_VERSIONS} more"] * (len(versions) > _MOST_VERSIONS)
        parts[-1] += f" ({', '.join([*versions[:_MOST_VERSIONS], *more])})"
    return ", ".join([*parts, *(f"{name}={value}" for name, value in target.variables.items())])


def header(base: TargetInfo, head: TargetInfo) -> list[tuple[str, str]]:
    lines = [("base", target_line(base)), ("head", target_line(head))]
    if differing := differences(base, head):
        lines.append(("also differs", ", ".join(differing)))
    return lines + [("note", note) for note in dict.fromkeys((*base.notes, *head.notes))]


def machine_line(machine: Machine) -> str:
    return (
        f"{machine.processor}, {machine.cores} cores, {machine.ram / 1e9:.0f} GB, {machine.os} {machine.arch}"
    )


def verdict_word(result: Result) -> str:
    if result.unit == "bytes" and result.changed and not result.higher_is_better:
        return "larger" if result.verdict == "slower" else "smaller"
    if result.unit == "count" and result.changed and result.name.endswith(".kernels"):
        return "more" if result.verdict == "slower" else "fewer"
    return "new" if result.new else result.verdict


def row(result: Result) -> tuple[str, ...]:
    values = (format_value(value, result.unit) for value in (result.base, result.head))
    ratio = (">" if result.worsening > 0 else "<") * (result.basis == "bound") + format_ratio(result.ratio)
    return (
        verdict_word(result),
        ratio,
        format_interval(result.interval),
        *values,
        result.name,
    )


def without_repeats(results: Sequence[Result]) -> list[Result]:
    """Return the rows to show. One file's rows that fail alike become one."""
    shown: dict[object, Result] = {}
    for result in results:
        stem = result.name.partition("(")[0].rpartition(".")[0]
        key = (stem, result.notes) if result.verdict == "failed" and not result.pairs else result.name
        if key in shown:
            shown[key] = replace(shown[key], name=f"{shown[key].name}, {result.name}")
        else:
            shown[key] = result
    return list(shown.values())


def _shortened(names: Sequence[str]) -> list[str]:
    """Name the file only once, if all the rows are of one."""
    stem = names[0].partition("(")[0].rpartition(".")[0]
    return [names[0], *(name.removeprefix(f"{stem}.") for name in names[1:])]


def with_each_note_once(results: Sequence[Result]) -> tuple[list[Result], list[str]]:
    """Take the notes that several measured rows share out of those rows, and return a line for each."""
    owners: dict[str, list[str]] = {}
    for result in (result for result in results if result.pairs):
        for note in dict.fromkeys(result.notes):
            owners.setdefault(note, []).append(result.name)
    shared = {note: names for note, names in owners.items() if len(names) > 1}
    rows = [
        replace(one, notes=tuple(note for note in one.notes if one.name not in shared.get(note, ())))
        for one in results
    ]
    return rows, [f"{a_few(_shortened(names), most=_MOST_NAMES)}: {note}" for note, names in shared.items()]


def arranged(comparison: Comparison) -> tuple[list[Result], list[str]]:
    """Return the rows for the table, and a line for the parts of a program that did not change, if there are any."""
    leading = {name: place for place, name in enumerate(comparison.leading)}
    rows = sorted(comparison.results, key=lambda result: leading.get(result.name, len(leading)))
    folded = [row for row in rows if row.name in comparison.parts and row.verdict == "same"]
    # A difference in the results belongs to no row in particular, but must be seen on one.
    if len(folded) in (1, len(rows)) or not any(row.outputs_differ for row in rows if row not in folded):
        folded = [row for row in folded if not row.outputs_differ and 1 < len(folded) < len(rows)]
    names = [f"{row.name} {format_ratio(row.ratio)}" for row in folded]
    lines = [f"Parts that are the same: {a_few(names, most=_MOST_NAMES)}"] if names else []
    return [row for row in rows if row not in folded], lines


def tally(results: Sequence[Result], threshold: float, not_measured: Sequence[Unmeasured] = ()) -> str:
    counts = Counter(map(verdict_word, results))
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    differing = sum(bool(result.outputs_differ) for result in results)
    warning = f"; outputs differ in {differing}" if differing else ""
    if not_measured:
        warning += f"; not all of it was measured: {not_measured[0]['why']}"
    if len(not_measured) > 1:
        warning += ", and more was left out, as listed below"
    return f"{verdicts} (threshold {format_ratio(threshold)}){warning}"


def left_open(things: Sequence[str]) -> list[str]:
    if not things:
        return []
    shown = [*things[:20], *[f"and {len(things) - 20} more"] * (len(things) > 20)]
    return [
        "The time limit ran out. The same command goes on with what is open:",
        *(f"  {thing}" for thing in shown),
    ]


def not_held_still(axis: AxisInfo, targets: Sequence[TargetInfo]) -> list[str]:
    """Each release of JAX has the dependencies of its day by design, so there is nothing to say of those."""
    moves = (
        (new, differing(old, new, axis.package)) for old, new in pairwise(targets) if axis.package != "jax"
    )
    return [f"{new.label} could not keep the same {', '.join(names)}." for new, names in moves if names]


def _whether_they_agree(results: Sequence[Result]) -> str:
    found = {result.outputs_differ for result in results}
    if True in found:
        return "They compute different results."
    if False in found:
        return "They compute the same results."
    return "Their results could not be compared, as they have no array or printed number in common."


def unmeasured_line(part: Unmeasured) -> str:
    return f"{part['file']}:{part['line']}: {part['why']}."


def placed_change(change: ProgramChange) -> str:
    at = change.at
    within = f", within {at['within']}" if at["within"] else ""
    if not at["file"]:
        return f"{change.sentence}{within}."
    return f"{change.sentence}, at {shown_path(at['file'])}:{at['line']}{within}: {at['source']}"


def change_line(change: ProgramChange) -> str:
    return f"In {change.function}, {placed_change(change)}"


def _changed_programs(comparison: Comparison) -> list[str]:
    """A change that no row counts, such as a worse kernel, would otherwise pass in silence."""
    changes = [one for one in comparison.program_changes if one.has_grown]
    shown = (
        one for one in changes if one.is_major or (comparison.slower and one.at["kind"] != "instruction")
    )
    return list(map(change_line, shown))[:_MOST_CHANGES]


def caveats(comparison: Comparison) -> list[str]:
    """What the verdicts do not cover."""
    lines = _changed_programs(comparison)
    lines += [f"Not measured: {unmeasured_line(one)}" for one in comparison.not_measured[1:]]
    if comparison.not_measured and not any(comparison.programs):
        lines.append("--loop none runs the whole program, and --strict fails unless it has run.")
    if all(result.verdict == "skipped" for result in comparison.results):
        lines.append("No benchmark ran on both sides, so nothing was compared.")
    if (
        comparison.is_of_programs
        and not any(comparison.programs)
        and any(result.pairs for result in comparison.results)
    ):
        lines.append(_whether_they_agree(comparison.results))
    for name in sorted(comparison.base.packages.keys() - comparison.head.packages.keys()):
        if any(f"--with {name} " in f"{note} " for result in comparison.results for note in result.notes):
            lines.append(
                f"The program relies on {name}, which came with {comparison.base.label} and does not come with "
                f"{comparison.head.label}. Add it to your own requirements."
            )
    if lost := [result.name for result in comparison.results if result.lost]:
        lines.append(f"Warning: run on base, but skipped on head: {', '.join(lost)}. --strict fails on this.")
    if calls := [
        result.calls for result in comparison.results if result.calls and result.verdict != "slower"
    ]:
        watched = f"{min(calls):,}" + f" to {max(calls):,}" * (max(calls) > min(calls))
        watched += " call" if watched == "1" else " calls"
        lines.append(
            f"Rare costs were watched for over {watched}. A rarer one can go unseen; --watch looks longer."
        )
    return lines + left_open(comparison.open)


def culprit_lines(culprit: Culprit, package: str | None = None) -> list[str]:
    lines = []
    if culprit.commit:
        request = f" (pull request {culprit.pull_request})" if culprit.pull_request else ""
        lines.append(f"commit {culprit.commit}{request}: {culprit.subject}")
    elif culprit.cause:
        places = {
            "jax": "jax's Python",
            "jaxlib": "jaxlib or XLA",
            "dependency": package if package and package != "jax" else "a dependency",
        }
        lines.append(f"The cause lies in {places[culprit.cause]}.")
    lines += [culprit.detail] if culprit.detail else []
    return lines + ([f"XLA commits: {'..'.join(culprit.xla_range)}"] if culprit.xla_range else [])
