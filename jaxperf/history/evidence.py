"""What a curve needs from a record. It is far smaller than the record, so that years of them fit in memory."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from jaxperf.records.model import BenchmarkInfo, Reading, Record, Result

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Observations:
    """One benchmark in one record. Each array has a value for each target in each round, or nan."""

    record: Record
    """Without its readings."""
    info: BenchmarkInfo
    typical: Sequence[float]
    centred: Sequence[float]
    """Log values. Samples of one turn were taken back to back, so each is measured against the others of its turn."""
    means: Sequence[float]
    """From watches. It is empty if there were none."""
    troubles: dict[int, Reading] | None
    """Each target's first reading that has no samples."""
    result: Result | None

    def by_round(self, values: Sequence[float]) -> Iterator[dict[str, float]]:
        names = [target.release or "" for target in self.record.targets]
        for start in range(0, len(values), len(names)):
            pairs = zip(names, values[start : start + len(names)], strict=True)
            yield {name: value for name, value in pairs if name and value == value}

    def of_means(self) -> "Observations":
        """Return it with only its watches, each as one sample. Without any it stays as it is."""
        if not self.means:
            return self
        width = len(self.record.targets)
        rows = (self.means[start : start + width] for start in range(0, len(self.means), width))
        means = [mean for row in rows if not all(map(math.isnan, row)) for mean in row]
        return replace(
            self, typical=means, centred=[math.log(mean) if mean > 0 else math.nan for mean in means]
        )


@lru_cache(maxsize=20_000)
def _shared(value: T) -> T:
    """Return an equal object that is in memory already."""
    return value


def _summed_up(rows: Sequence[Sequence[Reading]]) -> tuple[list[list[float]], list[list[float]]]:
    """Return the typical and the centred values of these rounds. Those with as many turns are done together."""
    typical, centred = np.empty((2, len(rows), len(rows[0])))
    by_turns = defaultdict(list)
    for index, row in enumerate(rows):
        by_turns[min((len(reading.samples) for reading in row if reading.samples), default=1)].append(index)
    for turns, chosen in by_turns.items():
        absent = (math.nan,) * turns
        samples = np.array(
            [[reading.samples[:turns] or absent for reading in rows[index]] for index in chosen]
        )
        is_usable = (samples > 0).all(2, keepdims=True)
        logs = np.log(np.where(is_usable, samples, 1.0))
        logs -= logs.sum(1, keepdims=True) / np.maximum(1, is_usable.sum(1, keepdims=True))
        typical[chosen], centred[chosen] = np.median([samples, np.where(is_usable, logs, math.nan)], 3)
    return typical.tolist(), centred.tolist()


def evidence_in(record: Record) -> list[Observations]:
    header = replace(record, benchmarks=(), rounds={}, results=())
    listed = [(info, rows) for info in record.benchmarks if (rows := record.rounds.get(info.name))]
    if not listed:
        return []
    typical, centred = map(iter, _summed_up([row for _, rows in listed for row in rows]))
    results, found = {result.name: result for result in record.results}, []
    for info, rows in listed:
        means = [reading.watch.mean if reading.watch else math.nan for row in rows for reading in row]
        troubles = {i: reading for row in rows[::-1] for i, reading in enumerate(row) if not reading.samples}
        values = (
            array("d", [value for _ in rows for value in next(source)]) for source in (typical, centred)
        )
        watched = () if all(map(math.isnan, means)) else array("d", means)
        found.append(
            Observations(
                header,
                _shared(info),
                next(values),
                next(values),
                watched,
                troubles or None,
                results.get(info.name),
            )
        )
    return found
