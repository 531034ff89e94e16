from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, indexing


class RowIteration(Timed):
    def workload(self) -> Workload:
        return indexing.iterate_rows()


class ScatterAdd(Timed):
    def workload(self) -> Workload:
        return indexing.scatter_add()
