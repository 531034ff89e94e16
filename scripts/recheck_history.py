"""Draws ratios from a history at random, and compares each afresh. Run it on the hardware that measured the history."""

import argparse
import math
import random
from itertools import combinations
from pathlib import Path

from jaxperf import Options, compare
from jaxperf.history.curve import bare_jumps
from jaxperf.history.series import load_history
from jaxperf.units import format_ratio

DISTANT = 10
WITHIN = 1.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["steps", "distant"])
    parser.add_argument("--apart", type=int, default=DISTANT, help="distant points lie so many apart or more")
    parser.add_argument("--results", type=Path, default=Path("docs/history"))
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=15, help="seconds for each fresh comparison")
    args = parser.parse_args()
    curves = [curve for series in load_history(args.results) for curve in series.curves.values()]
    jumps = sum(len(curve.measured) - 1 - len(curve.steps) for curve in curves)
    print(f"{sum(len(bare_jumps(curve)) for curve in curves)} of {jumps} jumps with no step pass 1.21x")
    if args.what == "steps":
        pool = [(curve, step.before, step.after) for curve in curves for step in curve.steps]
    else:
        spans = ((curve, *ends) for curve in curves for ends in combinations(enumerate(curve.measured), 2))
        pool = [(curve, a[1], b[1]) for curve, a, b in spans if b[0] - a[0] >= args.apart]
    close = {"published": 0, "unpooled": 0}
    for curve, before, after in random.Random(args.seed).sample(pool, args.draws):
        name = curve.benchmark.name
        options = Options(bench=name, watch=0, budget=args.budget)
        fresh = next(one for one in compare(before, after, options).results if one.name == name)
        shown = []
        for kind, drawn in zip(close, (curve, curve.unpooled()), strict=True):
            stored = drawn.worsening(before, after)
            close[kind] += stored == fresh.worsening or abs(stored - fresh.worsening) <= math.log(WITHIN)
            shown.append(f"{kind} {format_ratio(curve.as_ratio(stored))}")
        shown.append(f"now {format_ratio(fresh.ratio)} ({fresh.verdict})")
        print(f"{name}, {before} to {after}: {', '.join(shown)}", flush=True)
    for kind, count in close.items():
        print(f"{count} of {args.draws} {kind} ratios lie within {WITHIN}x of a fresh comparison")


if __name__ == "__main__":
    main()
