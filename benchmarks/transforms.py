from jaxperf.probe.harness import Timed
from jaxperf.workloads import Workload, transforms


class PerExampleGradients(Timed):
    def workload(self) -> Workload:
        return transforms.per_example_gradients(examples=256)


class HessianVectorProduct(Timed):
    def workload(self) -> Workload:
        return transforms.hessian_vector_product(examples=4000)


class StackedUpdates(Timed):
    def workload(self) -> Workload:
        return transforms.stacked_updates(batch=16, steps=500)


class Callback(Timed):
    def workload(self) -> Workload:
        return transforms.callback_in_scan(steps=20)
