from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, indexing


class RowIteration(Timed):
    study = "Row iteration"
    params = ["eager", "numpy", "vectorised", "jit_trace", "jit_run"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return indexing.iterate_rows(variant)


class ScatterAdd(Timed):
    def workload(self) -> Workload:
        return indexing.scatter_add()


class Gather(Timed):
    def workload(self) -> Workload:
        return indexing.gather(lookups=20_000)
