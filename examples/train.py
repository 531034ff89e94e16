"""A plain training script: a small recurrent filter learns to smooth a signal, for a million steps."""

import jax
import jax.numpy as jnp
import numpy as np


def batches():
    rng = np.random.default_rng(0)
    while True:
        clean = np.sin(np.linspace(0, 20, 2000) + rng.uniform(0, 6)).astype(np.float32)
        yield clean + rng.normal(0, 0.3, clean.shape).astype(np.float32), clean


def loss_of(params, noisy, clean):
    def cell(state, x):
        state = jnp.tanh(params["keep"] * state + params["take"] * x)
        return state, params["scale"] * state

    _, smooth = jax.lax.scan(cell, 0.0, noisy)
    return jnp.mean((smooth - clean) ** 2)


@jax.jit
def update(params, noisy, clean):
    loss, grads = jax.value_and_grad(loss_of)(params, noisy, clean)
    return jax.tree_util.tree_map(lambda p, g: p - 0.02 * g, params, grads), loss


params = {name: jnp.float32(0.5) for name in ("keep", "take", "scale")}
data = batches()
for step in range(1_000_000):
    params, loss = update(params, *next(data))
    if step % 100 == 0:
        print(f"step {step}: loss {float(loss):.4f}")
