"""What `explain` says about one target."""

from collections.abc import Iterator

from jaxperf.cli import wording
from jaxperf.cli.explain_report import Section, lines_section
from jaxperf.explain.examine import Examination
from jaxperf.units import format_ratio, format_value


def headline(found: Examination) -> str:
    return format_value(found.seconds, "seconds") + (f", most of it in {found.phase}" if found.phase else "")


def _how_often(each_call: float) -> str:
    return f"{each_call:.3g} times a call" if each_call >= 1 else f"once in {1 / each_call:.0f} calls"


def sections(found: Examination) -> Iterator[Section]:
    if rows := [[format_value(p.head, p.unit), p.name] for p in found.phases if p.head is not None]:
        legend = "Import to memory cover a fresh process and its first call. The other rows are for each later call."
        yield Section("Phases", [legend], table=[["value", "what"], *rows])
    if found.lines.how:
        yield lines_section(found.lines)
    if found.recompilations:
        said = (
            f"{one.file}:{one.line} compiles {one.function} {_how_often(one.each_call)}; {one.trigger}"
            for one in found.recompilations
        )
        yield Section("Recompilations", quoted=list(said))
    if found.under_jit:
        sentence = (
            f"Most of the time goes on dispatching operations one by one. Under jax.jit a call takes "
            f"{format_value(found.under_jit, 'seconds')}, which is {format_ratio(found.seconds / found.under_jit)} "
            "faster, after it has compiled once. For a long Python loop, use lax.scan or vmap as well."
        )
        yield Section("Would jit help?", [sentence])
    elif found.jit_note:
        yield Section(
            "Would jit help?", ["Most of the time goes on dispatch, but jit was not tried:"], [found.jit_note]
        )
    if found.open:
        yield Section("Open", quoted=wording.left_open(found.open))
