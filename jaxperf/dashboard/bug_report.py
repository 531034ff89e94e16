"""A report on an unfixed regression, in Markdown, ready to paste into an issue."""

from jaxperf.dashboard import wording
from jaxperf.history.curve import Curve, Step
from jaxperf.history.series import Series


def bug_report(series: Series, curve: Curve, step: Step) -> str:
    info, machine, found = curve.benchmark, series.machine, step.diagnosis
    package, newest = series.axis.package, curve.measured[-1]
    lines = [
        f"`{wording.short_name(info.name)}` is {wording.step_words(step, info)} in {package} {step.after} "
        f"than in {step.before}.",
        "",
        info.description.partition("\n")[0],
        "",
        f"| {package} | jaxlib | Python | Value |",
        "|---|---|---|---|",
    ]
    for name in dict.fromkeys((step.before, step.after, newest)):
        target, value = series.releases[name], wording.point_words(curve.points[name], info.unit)
        lines.append(f"| {name} | {target.jaxlib} | {target.python} | {value} |")
    lines += [
        "",
        f"On {machine.processor}, {machine.cores} cores, {machine.os}. {wording.dates_words([curve])}",
    ]
    lines += [f"{text}: {address}" for text, address in wording.ranges(series, step).items()]
    if found:
        lines += ["", wording.cause_words(found) + (f" Commit: {found.commit}." if found.commit else "")]
        lines += [
            f"Way round: `{way.line}`. {wording.reach_words(curve, step, way)}" for way in found.workarounds
        ]
    if found and (file := found.reproduction):
        size = wording.ratio_words(file.ratio, info.unit) if file.ratio else "worse"
        lines += ["", f"This file is {size} in {file.release} than in {step.before}:", ""]
        lines += ["```python", file.source.rstrip(), "```"]
    else:
        lines += ["", "```sh", wording.step_command(curve, step.before, newest, series.axis.prefix), "```"]
    return "\n".join(lines)
