"""Measures the ratios of docs/reported-ratios.md at full size. It resumes from the records in --results."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jaxperf import Options, compare
from jaxperf.history.sweep import Plan, Sweep
from jaxperf.measure.local_executor import LocalExecutor
from jaxperf.search.axes import axis_spelled
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.units import format_value

_ROUNDS = 5
# A benchmark, the variant above the line, the one below it, and how many processes to take.
_PITFALLS = (
    ("indexing.RowIteration", "'eager'", "'numpy'", _ROUNDS),
    ("training.Epoch", "'eager_device'", "'eager_numpy'", 3),
    ("sampling.SplitThenNormal", "'eager', 3", "'numpy', 3", 3),
    ("sampling.SplitThenNormal", "'eager', 3", "'jit', 3", 3),
    ("sampling.LocalMinima", "'jax'", "'numpy'", 3),
    ("training.Conversion", "'jnp.array'", "'jnp.array of np.array'", 1),  # A call takes minutes.
)
_EM = ("em.Updates", "'eager'", "'jit'", _ROUNDS)


def print_ratio(
    pitfall: tuple[str, str, str, int], versions: Sequence[str], flag: str, results: Path
) -> None:
    benchmark, over, under, rounds = pitfall
    names = [f"{benchmark}.time_call({variant})" for variant in (over, under)]
    options = Options(bench=names, size="full", env={"XLA_FLAGS": flag} if flag else {}, results=results)
    executor = LocalExecutor(options)
    with executor.command("reported ratios"):
        sweep = Sweep(executor, axis_spelled(",".join(versions), SpecReader(options)), results, Plan(rounds))
        sweep.measure()
    series = sweep.series()
    assert series
    for version in versions:
        above, below = (series.curves[name].points[version] for name in names)
        if above.value and below.value:
            times = " / ".join(format_value(point.value, "seconds") for point in (above, below))
            outcome = f"{above.value / below.value:.4g}x ({times})"
        else:
            outcome = above.reason or below.reason
        print(f"{benchmark}, {over} over {under}, {version} {flag}: {outcome}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path(".asv/reported-ratios"))
    results = parser.parse_args().results
    newest = catalogue().find("latest").version
    (rows,) = compare("0.4.8", "0.4.9", Options(bench="RowIteration.*eager", size="full")).results
    print(f"{rows.name}, 0.4.9 over 0.4.8: {rows.verdict}, {rows.ratio:.3g}x", flush=True)
    print_ratio(_EM, ["0.4.8", "0.4.31", "0.4.33", newest], "", results)
    for setting in ("false", "true"):
        print_ratio(_EM, ["0.4.31", "0.4.33"], f"--xla_cpu_use_thunk_runtime={setting}", results)
    for pitfall in _PITFALLS:
        print_ratio(pitfall, ["0.4.8", newest], "", results)


if __name__ == "__main__":
    main()
