from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, numerics


class BatchedSolve(Timed):
    def workload(self) -> Workload:
        return numerics.batched_solve(systems=10_000)


class Cholesky(Timed):
    x64 = True

    def workload(self) -> Workload:
        return numerics.cholesky(size=400)


class SingularValues(Timed):
    def workload(self) -> Workload:
        return numerics.singular_values(size=100)


class Convolution(Timed):
    def workload(self) -> Workload:
        return numerics.convolution(images=8)


class Fft(Timed):
    def workload(self) -> Workload:
        return numerics.fft(signals=200)


class Sort(Timed):
    def workload(self) -> Workload:
        return numerics.sort(length=10_000)
