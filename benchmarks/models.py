from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, models


class OdeSolve(Timed):
    def workload(self) -> Workload:
        return models.oscillators(count=64, duration=50)


class Attention(Timed):
    def workload(self) -> Workload:
        return models.attention(tokens=256)
