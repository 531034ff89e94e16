from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, loops


class TinyScan(Timed):
    def workload(self) -> Workload:
        return loops.tiny_scan(steps=20_000)


class RecordingScan(Timed):
    def workload(self) -> Workload:
        return loops.recording_scan(steps=10_000)


class ScalarWhile(Timed):
    def workload(self) -> Workload:
        return loops.scalar_while(steps=100_000)


class SmallMatrixScan(Timed):
    x64 = True

    def workload(self) -> Workload:
        return loops.small_matrix_scan(steps=5000)


class ScanGradient(Timed):
    def workload(self) -> Workload:
        return loops.scan_gradient(leaves=6, steps=2000)
