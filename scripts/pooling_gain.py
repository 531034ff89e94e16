"""Predicts half of a history's sweeps from the other half, with and without pooling. It measures nothing anew."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from jaxperf.history.evidence import evidence_in
from jaxperf.history.fitting import rounds_of
from jaxperf.history.series import load_history
from jaxperf.records import store
from jaxperf.records.legacy import same_code
from jaxperf.records.model import Record
from jaxperf.stats.levels import Levels, fit_levels
from jaxperf.stats.pooling import pooled
from scripts.recheck_history import DISTANT


def _fit(name: str, sweeps: Sequence[Record], rounds: slice) -> Levels:
    parts = (replace(record, rounds={name: record.rounds[name][rounds]}) for record in sweeps)
    return fit_levels(rounds_of([one for part in parts for one in evidence_in(part)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("docs/history"))
    results = parser.parse_args().results
    (series,) = load_history(results)
    records = [r for r in store.load_all(results, "sweep") if all(len(v) > 1 for v in r.rounds.values())]
    errors: dict[str, list[float]] = {"unpooled": [], "pooled": []}
    for name, curve in ((name, curve) for name, curve in series.curves.items() if curve.levels):
        sweeps = [
            r
            for r in records
            if any(b.name == name and same_code(b, r.created, curve.benchmark) for b in r.benchmarks)
        ]
        whole, *halves = (
            _fit(name, sweeps, part) for part in (slice(None), slice(0, None, 2), slice(1, None, 2))
        )
        steps = {(step.before, step.after) for step in curve.steps}
        alike = [pair for pair in pairwise(curve.measured) if pair not in steps]
        first, last = np.triu_indices(len(curve.measured), DISTANT)
        for known, held_out in (halves, halves[::-1]):
            # One round shows no noise, so it is taken to have twice the variance of both.
            own = replace(
                whole, logs=np.array(list(map(known.level, whole.place))), covariance=2 * whole.covariance
            )
            for kind, fit in zip(errors, (own, pooled(own, alike)), strict=True):
                off = np.array([fit.level(point) - held_out.level(point) for point in curve.measured])
                errors[kind] += list(off[last] - off[first])
    squares = {kind: np.mean(np.square(found)) for kind, found in errors.items()}
    # The held-out half is as noisy as the known one, so it makes half of the unpooled disagreement.
    for kind, square in squares.items():
        own_error = (square - squares["unpooled"] / 2) ** 0.5
        print(f"{kind}: off by {square**0.5:.3f}, or {own_error:.3f} without the held-out half's noise")
    print(f"Root mean squares of {len(errors['pooled']):,} log ratios between points {DISTANT} or more apart")


if __name__ == "__main__":
    main()
