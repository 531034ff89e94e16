"""The gradient of a loss with a dense encoder, and a long recurrence on four numbers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def setup():
    rng = np.random.default_rng(0)
    inputs = jnp.asarray(rng.standard_normal((400, 400)), jnp.float32)
    signal = jnp.asarray(rng.standard_normal((8000, 4)), jnp.float32)
    return {"weights": inputs / 20, "decay": jnp.full(4, 0.9)}, inputs, signal


def encoded(weights, inputs):
    hidden = jnp.tanh(inputs @ weights)
    return jnp.tanh(hidden @ weights.T)


def loss(parameters, inputs, signal):
    code = encoded(parameters["weights"], inputs)
    start, decay = code[0, :4], parameters["decay"]
    _, states = lax.scan(lambda h, x: (decay * h + x, h), start, signal)  # culprit
    fit = jnp.mean(states**2)
    return fit + jnp.mean((code - inputs) ** 2)


@jax.jit
def run(parameters, inputs, signal):
    slopes = jax.grad(loss)(parameters, inputs, signal)
    return jax.tree_util.tree_map(lambda value, slope: value - 0.01 * slope, parameters, slopes)
