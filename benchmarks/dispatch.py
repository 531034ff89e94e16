from collections.abc import Callable
from typing import Any

from jaxperf.probe import counting
from jaxperf.probe.harness import Counted, Timed
from jaxperf.workloads import Workload, dispatch


class Call(Timed):
    params = ["jit", "static_keyword", "pmap", "sharded", "shard_map"]
    param_names = ["kind"]

    def workload(self, kind: str) -> Workload:
        return dispatch.repeated_call(kind, calls=100)


class PytreeCall(Timed):
    def workload(self) -> Workload:
        return dispatch.pytree_call(layers=100, calls=5)


class Compilations(Counted):
    """Programs compiled in one run.

    - mixed_arguments: One function is called with several kinds of argument.
    - new_shape: It meets an array of a new shape.
    """

    unit = "compilations"
    params = ["mixed_arguments", "new_shape"]
    param_names = ["program"]

    def workload(self, program: str) -> Workload:
        return dispatch.mixed_arguments() if program == "mixed_arguments" else dispatch.new_shape()

    def count(self, call: Callable[[], Any], workload: Workload) -> float:
        return counting.compilations(call)
