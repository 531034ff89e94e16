from jaxperf.probe.harness import Timed, sized
from jaxperf.workloads import Workload, training


class Conversion(Timed):
    study = "Conversion and training"
    params = [
        "np.array",
        "np.asarray",
        "jnp.array",
        "jnp.asarray",
        "jnp.array of np.array",
        "jnp.array of np.asarray",
        "jnp.asarray of np.array",
        "jnp.asarray of np.asarray",
    ]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return training.convert_lists(variant, samples=sized(8, 60_000))


class FirstStep(Timed):
    study = "Conversion and training"

    def workload(self) -> Workload:
        return training.first_step()


class Epoch(Timed):
    study = "Conversion and training"
    params = ["jit_numpy", "jit_device", "eager_numpy", "eager_device"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return training.epoch(variant, samples=sized(128, 60_000))
