from collections.abc import Callable
from typing import Any

from jaxperf.probe import counting
from jaxperf.probe.harness import Counted, Timed
from jaxperf.workloads import Workload, indexing


class RowIteration(Timed):
    study = "Row iteration"
    params = ["eager", "numpy", "vectorised", "jit_trace", "jit_run"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return indexing.iterate_rows(variant)


class RowCalls(Counted):
    """Python calls for each row, in `data[i]` over a 100 x 4096 array."""

    unit = "calls"

    def workload(self) -> Workload:
        return indexing.iterate_rows("eager")

    def count(self, call: Callable[[], Any], workload: Workload) -> float:
        return counting.python_calls(call) / len(workload.args[0])


class ScatterAdd(Timed):
    def workload(self) -> Workload:
        return indexing.scatter_add()


class Gather(Timed):
    def workload(self) -> Workload:
        return indexing.gather(lookups=20_000)
