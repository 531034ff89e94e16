"""Asynchronous dispatch, and the first gradients that a newcomer takes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import normal, on_device, uniform
from jaxperf.workloads.workload import Workload, close_to


def matrix_product(variant: str, size: int) -> Workload:
    """A square matrix product.

    - first_call: It is the first call of a new jitted function, with compilation.
    - dispatch: Only its dispatch is timed.
    - blocked: Its result is waited for.
    """
    matrix = uniform(size, size)
    args = on_device(matrix)
    check = close_to(matrix @ matrix, rtol=1e-3)

    def fresh_product() -> tuple[Any, ...]:
        return (jax.jit(lambda x: x @ x), *args)

    if variant == "first_call":
        return Workload(lambda product, x: product(x), fresh_product(), check, fresh_product)
    if variant == "blocked":
        return Workload(lambda x: x @ x, args, check)
    pending: list[Any] = []

    def dispatch(x: Any) -> None:
        pending.append(x @ x)  # Not returned, so that nobody waits for it.

    def drain() -> tuple[Any, ...]:
        jax.block_until_ready(pending)
        pending.clear()
        return args

    return Workload(dispatch, args, lambda _: check(pending[-1]), drain)


def sum_of_squares(variant: str) -> Workload:
    """The gradient of a sum of 1,000 squares.

    - eager: It is not jitted, so each call traces.
    - jit: It is jitted.
    """
    x = normal(1000)
    gradient = jax.grad(lambda x: jnp.sum(x**2))
    return Workload({"eager": gradient, "jit": jax.jit(gradient)}[variant], on_device(x), close_to(2 * x))


def _noisy_line() -> tuple[Any, Any]:
    x = normal(100)
    return x, 3 * x - 1 + 0.1 * normal(100, seed=1)


def _squared_error(line: tuple[Any, Any], x: Any, y: Any) -> Any:
    slope, intercept = line
    return jnp.mean((slope * x + intercept - y) ** 2)


def squared_error(variant: str) -> Workload:
    """The gradient of a line's mean squared error on 100 points.

    - eager: It is not jitted, so each call traces.
    - jit: It is jitted.
    """
    x, y = _noisy_line()
    gradient = jax.grad(_squared_error)
    return Workload(
        {"eager": gradient, "jit": jax.jit(gradient)}[variant],
        on_device((np.float32(1), np.float32(0)), x, y),
        close_to((2 * np.mean((x - y) * x), 2 * np.mean(x - y)), rtol=1e-3),
    )


def fit_line(variant: str, steps: int) -> Workload:
    """Jitted gradient steps at rate 0.1 that fit y = 3x - 1 to 100 noisy points.

    - numpy_inputs: Each step copies its data from NumPy.
    - device_inputs: The data is on the device.
    """
    x, y = _noisy_line()

    @jax.jit
    def step(line: Any, x: Any, y: Any) -> Any:
        slopes = jax.grad(_squared_error)(line, x, y)
        return line[0] - 0.1 * slopes[0], line[1] - 0.1 * slopes[1]

    def python_loop(line: Any, x: Any, y: Any) -> Any:
        for _ in range(steps):
            line = step(line, x, y)
        return line

    data = {"numpy_inputs": (x, y), "device_inputs": on_device(x, y)}[variant]
    start = on_device((np.float32(0), np.float32(0)))
    return Workload(python_loop, (*start, *data), close_to(tuple(np.polyfit(x, y, 1)), rtol=1e-3))
