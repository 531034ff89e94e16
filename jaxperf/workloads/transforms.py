"""Transformations stacked on each other, and calls back into Python."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxperf.workloads.inputs import integers, normal, on_device
from jaxperf.workloads.workload import Workload, close_to


def per_example_gradients(examples: int) -> Workload:
    """`vmap` of `grad`: each example's gradient for a 32 x 32 tanh layer."""
    weights, x = 0.1 * normal(32, 32), normal(examples, 32, seed=1)
    run = jax.jit(jax.vmap(jax.grad(lambda weights, x: jnp.tanh(x @ weights).sum()), in_axes=(None, 0)))
    expected = x[:, :, None] * (1 - np.tanh(x @ weights) ** 2)[:, None, :]
    return Workload(run, on_device(weights, x), close_to(expected, atol=1e-2))


def hessian_vector_product(examples: int) -> Workload:
    """`jvp` of `grad`: a Hessian-vector product for logistic regression on 64 features."""
    x, weights, direction = normal(examples, 64), 0.1 * normal(64, seed=1), normal(64, seed=2)

    @jax.jit
    def run(x: Any, weights: Any, direction: Any) -> Any:
        gradient = jax.grad(lambda weights: jax.nn.softplus(x @ weights).mean())
        return jax.jvp(gradient, (weights,), (direction,))[1]

    chance = 1 / (1 + np.exp(-x @ weights))
    expected = x.T @ (chance * (1 - chance) * (x @ direction)) / examples
    return Workload(run, on_device(x, weights, direction), close_to(expected, atol=1e-3))


def stacked_updates(batch: int, steps: int) -> Workload:
    """`jvp` of `grad` of `vmap` of a scan that updates a 64-slot buffer in place."""
    slots, values, direction = integers(64, steps), normal(batch, steps), normal(batch, steps, seed=1)

    def energy(row: Any, slots: Any) -> Any:
        def step(buffer: Any, item: Any) -> tuple[Any, None]:
            return buffer.at[item[0]].add(item[1]), None

        return (lax.scan(step, jnp.zeros(64), (slots, row))[0] ** 2).sum()

    @jax.jit
    def run(values: Any, direction: Any, slots: Any) -> Any:
        gradient = jax.grad(lambda values: jax.vmap(energy, in_axes=(0, None))(values, slots).sum())
        return jax.jvp(gradient, (values,), (direction,))

    hessian = 2.0 * (slots[:, None] == slots)
    expected = values @ hessian, direction @ hessian
    return Workload(run, on_device(values, direction, slots), close_to(expected, atol=1e-4))


def callback_in_scan(steps: int) -> Workload:
    """A scan that calls NumPy through `pure_callback` at every step."""
    x = normal(steps, 4)

    def on_host(row: Any) -> Any:
        return np.sin(np.asarray(row))

    @jax.jit
    def run(x: Any) -> Any:
        return lax.map(lambda row: jax.pure_callback(on_host, jax.ShapeDtypeStruct((4,), x.dtype), row), x)

    return Workload(run, on_device(x), close_to(np.sin(x)))
