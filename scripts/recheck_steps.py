"""Draws confirmed steps from a history at random, and compares each afresh."""

import argparse
import random
from pathlib import Path

from jaxperf import Options, compare
from jaxperf.records.history import load_history
from jaxperf.units import format_ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("docs/history"))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    curves = [curve for series in load_history(args.results) for curve in series.curves.values()]
    steps = [(curve.benchmark.name, step) for curve in curves for step in curve.steps]
    held = 0
    for name, step in random.Random(args.seed).sample(steps, args.steps):
        (fresh,) = compare(step.before, step.after, Options(bench=name)).results
        held += fresh.verdict == ("slower" if step.slower else "faster")
        ratios = f"{format_ratio(step.ratio)}, now {format_ratio(fresh.ratio)}"
        print(f"{fresh.verdict}: {name}, {step.before} to {step.after}: {ratios}", flush=True)
    print(f"{held} of {args.steps} held, drawn from {len(steps)}")


if __name__ == "__main__":
    main()
