"""Small whole programs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.ode import odeint

from jaxperf.workloads.inputs import normal, on_device
from jaxperf.workloads.workload import Workload, close_to


def oscillators(count: int, duration: int) -> Workload:
    """An adaptive ODE solve of uncoupled harmonic oscillators."""
    rates = np.linspace(0.5, 2, count, dtype=np.float32)
    times = np.linspace(0, duration, 20, dtype=np.float32)

    @jax.jit
    def run(rates: Any, times: Any) -> Any:
        def slope(state: Any, _: Any) -> Any:
            return jnp.stack([rates * state[1], -rates * state[0]])

        start = jnp.stack([jnp.zeros(count), jnp.ones(count)])
        return odeint(slope, start, times, rtol=1e-6, atol=1e-6)[:, 0]

    return Workload(run, on_device(rates, times), close_to(np.sin(times[:, None] * rates), atol=5e-3))


def attention(tokens: int) -> Workload:
    """A causal self-attention block with four heads of width 32."""
    x, weights = normal(tokens, 128), normal(4, 128, 128, seed=1) / 128**0.5

    def block(xp: Any, x: Any, weights: Any) -> Any:
        query, key, value = ((x @ weights[i]).reshape(tokens, 4, 32).transpose(1, 0, 2) for i in range(3))
        scores = query @ key.transpose(0, 2, 1) / 32**0.5
        scores = xp.where(xp.tri(tokens, dtype=bool), scores, -1e9)
        odds = xp.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = (odds / odds.sum(axis=-1, keepdims=True)) @ value
        return x + mixed.transpose(1, 0, 2).reshape(tokens, 128) @ weights[3]

    return Workload(
        jax.jit(lambda x, weights: block(jnp, x, weights)),
        on_device(x, weights),
        lambda result: close_to(block(np, x, weights), atol=1e-2)(result),
    )
