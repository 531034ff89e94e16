"""A scan over batches, whose body does dense work and counts into a histogram."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def setup():
    rng = np.random.default_rng(0)
    batches = jnp.asarray(rng.standard_normal((4, 400, 400)), jnp.float32)
    bins = jnp.asarray(rng.integers(0, 200, (4, 8000)))
    return batches, bins, batches[0] / 20


@jax.jit
def run(batches, bins, weights):
    def step(state, batch):
        weights, histogram = state
        inputs, places = batch
        hidden = jnp.tanh(inputs @ weights)
        change = inputs.T @ hidden
        weights = weights - 1e-5 * change
        amounts = hidden.reshape(-1, 8)[: len(places)]
        histogram = histogram.at[places].add(amounts)  # culprit
        return (weights, histogram), hidden.mean()

    start = weights, jnp.zeros((200, 8))
    (weights, histogram), means = lax.scan(step, start, (batches, bins))
    spread = jnp.std(weights)
    return weights / spread, histogram, means
