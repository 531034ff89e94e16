"""jaxperf run"""

import argparse
import re
from pathlib import Path
from typing import Any

from rich.console import Console

from jaxperf.cli import arguments, wording
from jaxperf.cli.console import answer_console
from jaxperf.cli.json_output import write_json
from jaxperf.cli.terminal import print_table, say
from jaxperf.errors import JaxperfError
from jaxperf.measure.company import announced
from jaxperf.measure.confirm import confirm_jumps
from jaxperf.measure.session import Session
from jaxperf.measure.sweep import Plan, Sweep
from jaxperf.progress import log
from jaxperf.records.history import Curve
from jaxperf.records.studies import contests
from jaxperf.units import format_ratio, format_value

_MOST_STEPS_SHOWN = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("versions", help="a release, A..B, several joined by commas, all, or new")
    arguments.add_measuring(parser)
    arguments.add_results(parser)
    add = parser.add_argument
    add("--shard", metavar="I/N", default="1/1", help="only the Ith of N parts of the benchmarks, from 1")
    add("--rounds", metavar="N", type=int, default=Plan.rounds, help="fresh processes for each point (3)")
    add("--reference", metavar="VERSION", help="measured beside every block (the history's, or the newest)")
    add("--again", action="store_true", help="also measure what the history already has")
    add(
        "--confirm-budget",
        metavar="SECONDS",
        type=float,
        default=Plan.confirm_budget,
        help="time for confirming steps below 1.5x (900)",
    )


def _plan(args: argparse.Namespace) -> Plan:
    shard = re.fullmatch(r"(\d+)/(\d+)", args.shard)
    if not shard or not 1 <= int(shard[1]) <= int(shard[2]):
        raise JaxperfError(
            f"--shard {args.shard} is not I/N with I from 1 to N. Write 2/4 for the second of four."
        )
    if args.rounds < 1:
        raise JaxperfError("--rounds must be at least 1.")
    return Plan(args.rounds, (int(shard[1]), int(shard[2])), args.reference, args.again, args.confirm_budget)


def _studies(curves: dict[str, Curve], release: str) -> list[dict[str, Any]]:
    found = []
    for contest in contests(curve.benchmark for curve in curves.values()):
        points = {variant: curves[name].points.get(release) for variant, name in contest.variants.items()}
        values = sorted((point.value, variant) for variant, point in points.items() if point and point.value)
        variants = [
            {
                "variant": variant,
                "name": contest.variants[variant],
                "value": value,
                "ratio": value / values[0][0],
            }
            for value, variant in values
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
    worst = sorted(steps, key=lambda step: (not step["slower"], -(step["ratio"] or 0)))[:_MOST_STEPS_SHOWN]
    rows = [
        [f"{s['before']} -> {s['after']}", format_ratio(s["ratio"]), s["fixed_in"] or "-", s["name"]]
        for s in worst
    ]
    if rows:
        print_table(console, ["step", "ratio", "fixed in", "benchmark"], rows)
    slower = sum(step["slower"] for step in steps)
    say(
        console,
        f"Confirmed steps: {slower} slower, {len(steps) - slower} faster. `jaxperf publish` shows them all.",
    )
    failed = [point for point in points if point["status"] == "failed"]
    for point in failed[:_MOST_STEPS_SHOWN]:
        say(console, f"Failed on {point['release']}: {point['name']}: {point['reason']}")


def run(args: argparse.Namespace) -> int:
    from jaxperf.asv_plugin.export import export_history

    options = arguments.options_from(args)
    sweep = Sweep(Session(options), Path(options.results or "."), _plan(args))
    releases = sweep.releases(args.versions)
    with announced():
        sweep.measure(releases)
        if unchecked := confirm_jumps(sweep, {release.version for release in releases}):
            log.info(f"{unchecked} smaller jumps are unchecked. The same command goes on with them.")
    series = sweep.series()
    if not series or not sweep.cases:
        log.info("This shard holds no benchmarks." if not sweep.problems else "Nothing was measured.")
        write_json(args.json, releases=[], points=[], steps=[], studies=[])
        return 2 if sweep.problems else 0
    export_history(sweep.results)

    curves = {case.name: series.curves[case.name] for case in sweep.cases if case.name in series.curves}
    targets = {r.version: series.releases[r.version] for r in releases if r.version in series.releases}
    points = [
        {"name": n, **vars(p)} for n, c in curves.items() for p in c.points.values() if p.release in targets
    ]
    steps = [{"name": n, **vars(s)} for n, c in curves.items() for s in c.steps if s.after in targets]
    console = answer_console(stderr=args.json == "-")
    if len(targets) == 1:
        say(console, wording.target_line(*targets.values()))
        _print_release(console, curves, *targets)
    else:
        _print_steps(console, steps, points)
    if bridged := [version for version, target in targets.items() if target.bridged]:
        say(console, f"{', '.join(bridged)}. {wording.BRIDGE_NOTE}", "dim")
    studies = [study for release in targets for study in _studies(curves, release)]
    write_json(args.json, releases=list(targets.values()), points=points, steps=steps, studies=studies)
    return 2 if sweep.problems or not any(point["value"] is not None for point in points) else 0
