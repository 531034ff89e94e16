from jaxperf.probe.harness import Timed, sized
from jaxperf.workloads import Workload, sampling


class SplitThenNormal(Timed):
    study = "Random numbers"
    params = [["eager", "jit", "numpy"], [3, 30, 300, 3000, 30000]]
    param_names = ["variant", "size"]

    def workload(self, variant: str, size: int) -> Workload:
        return sampling.split_then_normal(variant, size, rounds=sized(20, 10_000))


class DrawPerKey(Timed):
    study = "Random numbers"
    params = ["loop", "vmap"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return sampling.draw_per_key(variant, count=sized(50, 10_000))


class Subkeys(Timed):
    study = "Random numbers"
    params = ["restacked", "sliced"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return sampling.take_subkeys(variant, count=sized(16, 1000))


class ChoiceUnderVmap(Timed):
    study = "Random numbers"

    def workload(self) -> Workload:
        return sampling.choice_under_vmap(count=10_000)


class LocalMinima(Timed):
    study = "Random numbers"
    params = ["jax", "numpy", "vectorised"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return sampling.local_minima(variant, side=sized(6, 100))
