from jaxperf.probe.harness import Timed, sized
from jaxperf.workloads import Workload, em


class Updates(Timed):
    study = "EM updates"
    params = ["eager", "jit", "scan"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return em.updates(variant, observations=sized(10_000, 100_000), sweeps=sized(2, 20))
