"""A while_loop with scalar state walks a table until a running total passes a limit."""

import jax
import jax.numpy as jnp


def setup():
    return jnp.ones(100_000, jnp.int32), jnp.int32(99_000)


@jax.jit
def run(table, limit):
    def step(state):
        position, total = state
        return position + 1, total + table[position]

    return jax.lax.while_loop(lambda state: state[1] < limit, step, (0, 0))
