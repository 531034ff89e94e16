"""Phrases that the terminal and Markdown share."""

from collections import Counter
from collections.abc import Sequence

from jaxperf.diagnose.culprit import Culprit
from jaxperf.measure.comparison import differences
from jaxperf.records.model import Machine, Result, TargetInfo
from jaxperf.units import format_interval, format_ratio, format_value

COLUMNS = ("verdict", "ratio", "90% interval", "base", "head", "benchmark")
BRIDGE_NOTE = (
    "Bridged: the release's own jaxlib has left the index, so it ran on a later one. "
    "Changes inside jaxlib are not seen."
)


def target_line(target: TargetInfo) -> str:
    name = f"jax {target.jax}" if target.label == target.jax else f"{target.label}: jax {target.jax}"
    parts = [
        name,
        f"jaxlib {target.jaxlib}" + " (bridged)" * target.bridged,
        f"Python {target.python}",
        target.device,
    ]
    parts += [f"with {extra}" for extra in target.extras]
    return ", ".join([*parts, *(f"{name}={value}" for name, value in target.variables.items())])


def header(base: TargetInfo, head: TargetInfo) -> list[tuple[str, str]]:
    lines = [("base", target_line(base)), ("head", target_line(head))]
    if differing := differences(base, head):
        lines.append(("also differs", ", ".join(differing)))
    return lines


def machine_line(machine: Machine) -> str:
    return f"{machine.cpu}, {machine.cores} cores, {machine.ram / 1e9:.0f} GB, {machine.os} {machine.arch}"


def row(result: Result) -> tuple[str, ...]:
    values = (format_value(value, result.unit) for value in (result.base, result.head))
    return (
        result.verdict,
        format_ratio(result.ratio),
        format_interval(result.interval),
        *values,
        result.name,
    )


def tally(results: Sequence[Result], threshold: float) -> str:
    counts = Counter(result.verdict for result in results)
    return f"{', '.join(f'{n} {verdict}' for verdict, n in counts.items())} (threshold {format_ratio(threshold)})"


def culprit_lines(culprit: Culprit) -> list[str]:
    lines = []
    if culprit.commit:
        request = f" (pull request {culprit.pull_request})" if culprit.pull_request else ""
        lines.append(f"commit {culprit.commit}{request}: {culprit.subject}")
    elif culprit.cause:
        places = {"jax": "jax's Python", "jaxlib": "jaxlib or XLA", "dependency": "a dependency"}
        lines.append(f"The cause lies in {places[culprit.cause]}.")
    lines += [culprit.detail] if culprit.detail else []
    return lines + ([f"XLA commits: {'..'.join(culprit.xla_range)}"] if culprit.xla_range else [])
