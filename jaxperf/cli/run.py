"""jaxperf run"""

import argparse
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console

from jaxperf.cli import arguments, documents, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.listing import list_rows
from jaxperf.cli.terminal import print_table, say
from jaxperf.errors import JaxperfError
from jaxperf.history.curve import Curve
from jaxperf.history.run import run as run_sweep
from jaxperf.history.studies import contests
from jaxperf.history.sweep import Plan, Sweep
from jaxperf.history.tracking import Receipt, tracked_axes
from jaxperf.measure.executor import Executor
from jaxperf.measure.local_executor import executor_for
from jaxperf.progress import log
from jaxperf.project import find_project
from jaxperf.records.model import JAX_RELEASES
from jaxperf.search.axes import axis_spelled
from jaxperf.units import format_ratio, format_value

_MOST_STEPS_SHOWN = 40
_EMPTY: dict[str, Any] = {
    "releases": [],
    "points": [],
    "steps": [],
    "studies": [],
    "package": None,
    "left_out": {},
    "open": [],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "versions",
        help="new: what the project tracks and lacks; a JAX release, A..B, A,B or all; NAME==A..B; git:A..B",
    )
    arguments.add_measuring(parser)
    arguments.add_results(parser)
    arguments.add_sources(parser)
    add = parser.add_argument
    add("--shard", metavar="I/N", default="1/1", help="only the Ith of N parts of the benchmarks, from 1")
    add("--rounds", metavar="N", type=int, help="fresh processes for each point (2 to 6, by its noise)")
    add("--reference", metavar="VERSION", help="measured beside every block (the history's, or the newest)")
    add("--again", action="store_true", help="also measure what the history already has")
    add("--explain", action="store_true", help="also store the phase, cause and cure of each regression")
    add("--explain-from", metavar="RATIO", type=float, help="the same, for those of at least this ratio")
    add(
        "--confirm-budget",
        metavar="SECONDS",
        type=float,
        default=Plan.confirm_budget,
        help="time for confirming steps below 1.5x, and firming up points (900)",
    )


def _plan(args: argparse.Namespace) -> Plan:
    shard = re.fullmatch(r"(\d+)/(\d+)", args.shard)
    if not shard or not 1 <= int(shard[1]) <= int(shard[2]):
        raise JaxperfError(
            f"--shard {args.shard} is not I/N with I from 1 to N. Write 2/4 for the second of four."
        )
    if args.rounds is not None and args.rounds < 1:
        raise JaxperfError("--rounds must be at least 1.")
    explain = args.explain_from or (1.0 if args.explain else None)
    return Plan(
        args.rounds, (int(shard[1]), int(shard[2])), args.reference, args.again, args.confirm_budget, explain
    )


def _studies(curves: dict[str, Curve], release: str) -> list[dict[str, Any]]:
    found = []
    for contest in contests(curve.benchmark for curve in curves.values()):
        points = {variant: curves[name].points.get(release) for variant, name in contest.variants.items()}
        measured = ((point.value, variant) for variant, point in points.items() if point and point.value)
        values = sorted(measured, reverse=contest.higher_is_better)
        variants = [
            {"variant": name, "name": contest.variants[name], "value": value, "ratio": value / values[0][0]}
            for value, name in values
        ]
        found.append(
            {"study": contest.study, "title": contest.title, "release": release, "variants": variants}
        )
    return found


def _print_release(console: Console, curves: dict[str, Curve], release: str) -> None:
    rest = {name: curve for name, curve in curves.items() if release in curve.points}
    for study in _studies(curves, release):
        say(console, f"\n{study['study']}: {study['title']}", "bold")
        rows = [
            [
                format_ratio(v["ratio"]),
                format_value(v["value"], rest.pop(v["name"]).benchmark.unit),
                v["variant"],
            ]
            for v in study["variants"]
        ]
        print_table(console, ["to fastest", "value", "variant"], rows)
    rows = []
    for name, curve in rest.items():
        point = curve.points[release]
        measured = point.value is not None
        rows.append(
            [format_value(point.value, curve.benchmark.unit), name] if measured else [point.status, name]
        )
        rows[-1][-1] += f": {point.reason}" if point.reason else ""
    if rows:
        say(console)
        print_table(console, ["value", "benchmark"], rows)


def _print_steps(console: Console, steps: list[dict[str, Any]], points: list[dict[str, Any]]) -> None:
    worst = sorted(steps, key=lambda step: (not step["slower"], -abs(math.log(step["ratio"] or 1))))
    rows = [
        [
            "{before} -> {after}".format(**s),
            format_ratio(s["ratio"]),
            s["fixed_in"] or s["status"] or "-",
            s["name"],
        ]
        for s in worst[:_MOST_STEPS_SHOWN]
    ]
    if rows:
        print_table(console, ["step", "ratio", "fixed in", "benchmark"], rows)
    slower = sum(step["slower"] for step in steps)
    counts = f"{slower} slower, {len(steps) - slower} faster"
    say(console, f"Confirmed steps: {counts}. `jaxperf publish` shows them all.")
    failed = [point for point in points if point["status"] == "failed"]
    for point in failed[:_MOST_STEPS_SHOWN]:
        say(console, f"Failed on {point['release']}: {point['name']}: {point['reason']}")


def _exit_code(sweep: Sweep, measured_any: bool) -> int:
    """A published release that cannot be built is a fault to report. Broken commits are a part of any history."""
    unbuilt = sweep.left_out and sweep.axis.info.kind == "release"
    return 2 if sweep.problems or unbuilt or not measured_any else 0


def _report(console: Console, sweep: Sweep, is_tracked: bool) -> tuple[dict[str, Any], int]:
    """Print what one sweep has come to, and return its document and its exit code."""
    series = sweep.series()
    rest = {"package": sweep.axis.info.package, "left_out": sweep.left_out, "open": sweep.open}
    if not series or not sweep.cases:
        is_empty_shard = not sweep.cases and not sweep.problems
        log.info("This shard holds no benchmarks." if is_empty_shard else "Nothing was measured.")
        for line in wording.left_open(sweep.open):
            say(console, line)
        return _EMPTY | rest, _exit_code(sweep, is_empty_shard)
    curves = sweep.curves(series)
    named = (name for name in sweep.axis.names if not is_tracked or name in sweep.touched)
    if not (targets := {name: series.releases[name] for name in named if name in series.releases}):
        say(console, "\n".join(wording.left_open(sweep.open)) or f"No {sweep.axis.info.kind} is missing.")
        return _EMPTY | rest, _exit_code(sweep, bool(curves))
    points = [
        documents.point(n, p) for n, c in curves.items() for p in c.points.values() if p.release in targets
    ]
    steps = [documents.history_step(n, s) for n, c in curves.items() for s in c.steps if s.after in targets]
    if len(targets) == 1:
        say(console, wording.target_line(*targets.values()))
        _print_release(console, curves, *targets)
    else:
        _print_steps(console, steps, points)
    if bridged := [version for version, target in targets.items() if target.bridged]:
        say(console, f"{', '.join(bridged)}. {wording.BRIDGE_NOTE}", "dim")
    notes = dict.fromkeys(note for target in targets.values() for note in target.notes)
    moved = wording.not_held_still(sweep.axis.info, list(targets.values()))
    for line in (*notes, *moved, *wording.left_open(sweep.open)):
        say(console, line)
    studies = [study for release in targets for study in _studies(curves, release)]
    releases = list(map(documents.target, targets.values()))
    document = {"releases": releases, "points": points, "steps": steps, "studies": studies, **rest}
    return document, _exit_code(sweep, any(point["value"] is not None for point in points))


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return one document for the sweeps of two axes."""
    lists = {key: first[key] + part for key, part in second.items() if isinstance(part, list)}
    left_out = first["left_out"] | second["left_out"]
    return lists | {"package": first["package"] or second["package"], "left_out": left_out}


def _sweeps(executor: Executor, axes: Sequence[str], plan: Plan) -> Iterator[Sweep]:
    """The axes share the time limit."""
    limit, started = executor.options.time_limit, executor.clock()
    for axis in axes:
        left = limit and max(1e-3, limit - (executor.clock() - started))
        executor.options = replace(executor.options, time_limit=left)
        yield (sweep := run_sweep(executor, axis, plan))
        if sweep.open:
            return


def run(args: argparse.Namespace) -> int:
    executor, plan, project = executor_for(arguments.options_from(args)), _plan(args), find_project()
    if plan.explain:
        arguments.refuse_to_compile(executor.options, "--explain")
    tracked = tracked_axes(project) if args.versions.lower() == "new" else []
    axes = tracked or [args.versions]
    if args.list:
        return list_rows(args, executor, lambda reader: axis_spelled(axes[0], reader).specs[-1:])
    receipt = Receipt(executor, tracked, plan) if tracked else None
    if receipt and receipt.holds():
        say(answer_console(args.json), "Nothing is missing.")
        write_json(args.json, **_EMPTY)
        return 0
    sweeps, whole, codes = [], dict(_EMPTY), []
    for sweep in _sweeps(executor, axes, plan):
        # An adopted project's files are asv's own, and hold its commits.
        if sweep.axis.info == JAX_RELEASES and sweep.cases and sweep.results.resolve() != project.asv_results:
            from jaxperf.asv_plugin.export import export_history

            export_history(sweep.results)
        document, code = _report(answer_console(args.json), sweep, bool(tracked))
        whole = _joined(whole, document)
        sweeps.append(sweep)
        codes.append(code)
    if receipt and not any(codes):
        receipt.write(sweeps)
    write_json(args.json, **whole)
    return max(codes)
