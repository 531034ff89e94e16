from jaxperf.probe.harness import Timed, sized
from jaxperf.workloads import Workload, gradients


class MatrixProduct(Timed):
    study = "Asynchronous dispatch and gradients"
    params = ["first_call", "dispatch", "blocked"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return gradients.matrix_product(variant, size=sized(400, 1000))


class SumOfSquares(Timed):
    study = "Asynchronous dispatch and gradients"
    params = ["eager", "jit"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return gradients.sum_of_squares(variant)


class SquaredError(Timed):
    study = "Asynchronous dispatch and gradients"
    params = ["eager", "jit"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return gradients.squared_error(variant)


class LineFit(Timed):
    study = "Asynchronous dispatch and gradients"
    params = ["numpy_inputs", "device_inputs"]
    param_names = ["variant"]

    def workload(self, variant: str) -> Workload:
        return gradients.fit_line(variant, steps=sized(200, 1000))
