from collections.abc import Callable
from typing import Any

from jaxperf.probe.harness import Counted, PeakMemory
from jaxperf.workloads import Workload, compat, models, reductions


class UnrolledPasses(PeakMemory):
    def workload(self) -> Workload:
        return reductions.unrolled_passes(side=2000, passes=16)


class TemporaryBytes(Counted):
    """The scratch memory that XLA plans for a program.

    - attention: It is attention over 256 tokens.
    - stencil: It sums a stencil.
    """

    unit = "bytes"
    params = ["attention", "stencil"]
    param_names = ["program"]

    def workload(self, program: str) -> Workload:
        return models.attention(tokens=256) if program == "attention" else reductions.stencil_sum(side=64)

    def count(self, call: Callable[[], Any], workload: Workload) -> float:
        return compat.temporary_bytes(workload.run, *workload.args)
