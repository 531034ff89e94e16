"""Groups the benchmarks that are ways of writing the same thing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from jaxperf.records.model import BenchmarkInfo


@dataclass(frozen=True)
class Contest:
    study: str
    title: str
    variants: dict[str, str]
    """Variant to benchmark name."""
    higher_is_better: bool


def contests(benchmarks: Iterable[BenchmarkInfo]) -> list[Contest]:
    """Within each study, the sets of benchmarks that differ only in the parameter `variant`."""
    grouped: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    rising = set()
    for benchmark in benchmarks:
        params = dict(zip(benchmark.param_names, benchmark.params, strict=False))
        if benchmark.study and "variant" in params:
            variant = params.pop("variant").strip("'\"")
            owner = benchmark.function.rpartition(".")[0] or benchmark.function
            title = " ".join([owner, *(f"{name}={value}" for name, value in params.items())])
            grouped[benchmark.study, title][variant] = benchmark.name
            if benchmark.higher_is_better:
                rising.add((benchmark.study, title))
    return [Contest(*key, variants, key in rising) for key, variants in sorted(grouped.items())]
