"""Runs under a JAX release: seeded programs that together use every step below, and the check of their written form."""

import json
import pickle
import random
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxperf.probe.inspection import capture_compiled

INDICES = np.array([3, 0, 3, 1])


def _trigamma(x):
    return lax.polygamma(jnp.ones_like(x), x) if hasattr(lax, "polygamma") else x


STEPS = [
    lambda x: jnp.tanh(x @ x.T) - 0.5 * x,
    lambda x: jnp.where(x > 0, jnp.exp(-x), jnp.log1p(jnp.abs(x))),
    lambda x: x[INDICES] + x[:, 1:2],
    lambda x: x.at[INDICES].add(x * x).at[0, 1:3].set(-jnp.inf > x[0, :2]),
    lambda x: jnp.concatenate([x[::2], jnp.pad(x[1:2, ::-1], ((1, 0), (0, 0)))]),
    lambda x: x / (1 + jnp.max(jnp.abs(x), 0)) + jnp.argmax(x, 1)[:, None],
    lambda x: jnp.cumsum(x, 1) + jnp.sort(x, 0),
    lambda x: lax.scan(lambda carry, row: (jnp.sin(carry + row), carry * row), x[0], x)[1],
    lambda x: lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, jnp.cos(s[1]) + x), (0, x))[1],
    lambda x: lax.cond(x[0, 0] > 0, lambda: x * 2, lambda: x.reshape(2, 8).T.reshape(4, 4)),
    lambda x: jax.grad(lambda y: jax.nn.logsumexp(y * x))(x),
    lambda x: lax.conv(x[None, None], x[None, None, :3, :3], (1, 1), "SAME")[0, 0] / 4,
    lambda x: (x * 7).astype(jnp.int32) % 3 + jnp.eye(4),
    # The oldest releases call a library for a transform, which cannot be written.
    lambda x: jnp.fft.irfft(jnp.fft.rfft(x)) if jax.__version_info__ > (0, 4, 30) else x + 1,
    lambda x: x + jax.random.normal(jax.random.PRNGKey(1), (4, 4)),
    lambda x: lax.dynamic_update_slice(x, lax.dynamic_slice(x, (jnp.argmin(x[0]), 1), (2, 2)), (1, 0)),
    lambda x: jax.vmap(lambda row, i: row[i] + row)(x, INDICES) + lax.top_k(x, 4)[0],
    lambda x: jnp.exp2(jnp.tanh(x)) + jnp.log2(2 + jnp.abs(x)) + _trigamma(2 + x * x),
    lambda x: jax.grad(lambda y: (lax.reduce_window(y, -jnp.inf, lax.max, (2, 3), (1, 1), "SAME") * x).sum())(
        x
    ),
]


def _programs():
    steps = random.Random(jax.__version__).sample(STEPS, len(STEPS))
    for start in range(0, len(steps), 4):
        yield steps[start : start + 4]


def _array(attribute, kind):
    from jaxlib.mlir import ir

    return np.array(ir.DenseElementsAttr(attribute)).astype(kind[0]).reshape(kind[1])


def capture(folder):
    for number, steps in enumerate(_programs()):

        @jax.jit
        def program(x, steps=steps):
            return [x := step(x) for step in steps]

        x = np.random.default_rng(number).standard_normal((4, 4), np.float32)
        lowered = program.lower(x)
        captured, constants = capture_compiled.read(lowered)
        inputs = {captured["body"]["arguments"][0]: x}
        inputs |= {value: _array(data, captured["types"][value]) for value, data in constants.items()}
        Path(folder, f"{number}.json").write_text(json.dumps(captured))
        Path(folder, f"{number}.pickle").write_bytes(
            pickle.dumps((inputs, jax.device_get(lowered.compile()(x))))
        )


def check(folder):
    for path in Path(folder).glob("*.py"):
        inputs, expected = pickle.loads(path.with_suffix(".pickle").read_bytes())
        names = {"jax": jax, "jnp": jnp, "np": np, "lax": lax}
        exec(path.read_text(), names)
        results = jax.jit(names["run"])(*(inputs[value] for value in names["INPUTS"]))
        for got, wanted in zip(jax.tree_util.tree_leaves(results), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, err_msg=path.read_text())
        print("agrees")
