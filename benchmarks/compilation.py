from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, compilation


class Deep(Timed):
    params = ["trace", "lower", "compile"]
    param_names = ["phase"]

    def workload(self, phase: str) -> Workload:
        return compilation.deep(phase, layers=8)


class Wide(Timed):
    params = ["trace", "lower", "compile"]
    param_names = ["phase"]

    def workload(self, phase: str) -> Workload:
        return compilation.wide(phase, leaves=32)


class HighRank(Timed):
    params = ["trace", "lower", "compile"]
    param_names = ["phase"]

    def workload(self, phase: str) -> Workload:
        return compilation.high_rank(phase, rank=8)
