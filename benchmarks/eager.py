from collections.abc import Callable
from typing import Any

from jaxperf.probe import counting
from jaxperf.probe.harness import Counted, Timed
from jaxperf.workloads import Workload, eager


class Operation(Timed):
    params = ["add", "astype", "at_set", "concatenate", "sum", "where", "zeros"]
    param_names = ["operation"]

    def workload(self, operation: str) -> Workload:
        return eager.operation(operation, repeats=20)


class PythonCalls(Counted):
    """Python calls in one un-jitted operation.

    - add: It is `x + 1`.
    - astype: It is `x.astype(int32)`.
    - at_set: It is `x.at[3].set(0)`.
    - index: It is `x[3]`.
    """

    unit = "calls"
    params = ["add", "astype", "at_set", "index"]
    param_names = ["operation"]

    def workload(self, operation: str) -> Workload:
        return eager.operation(operation, repeats=1)

    def count(self, call: Callable[[], Any], workload: Workload) -> float:
        call()  # Some fast paths are filled in only by a second call.
        return counting.python_calls(call)


class ToDevice(Timed):
    def workload(self) -> Workload:
        return eager.to_device(count=20)


class ToHost(Timed):
    def workload(self) -> Workload:
        return eager.to_host(count=50)
