from jaxperf.probe.harness import FreshProcess
from jaxperf.workloads import startup


class Import(FreshProcess):
    def workload(self) -> str:
        return startup.import_jax()


class FirstResult(FreshProcess):
    def workload(self) -> str:
        return startup.first_result()
