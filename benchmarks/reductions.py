from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, reductions


class StencilSum(Timed):
    def workload(self) -> Workload:
        return reductions.stencil_sum(side=100)


class SliceSum(Timed):
    def workload(self) -> Workload:
        return reductions.slice_sum(planes=100)


class Diffusion(Timed):
    def workload(self) -> Workload:
        return reductions.diffusion(side=256, steps=20)


class RowStatistics(Timed):
    def workload(self) -> Workload:
        return reductions.row_statistics(rows=500)
