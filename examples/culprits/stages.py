"""Plain Python that calls three jitted stages, of which one is a filter over a long signal."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def setup():
    rng = np.random.default_rng(0)
    return (jnp.asarray(rng.standard_normal((500, 500)), jnp.float32),)


@jax.jit
def whitened(frames):
    centred = frames - frames.mean(axis=0)
    covariance = centred.T @ centred / len(frames)
    return centred @ covariance


@jax.jit
def smoothed(frames):
    signal = frames.reshape(-1, 4)[:10_000]
    _, states = lax.scan(lambda h, x: (0.9 * h + 0.1 * x, h), signal[0], signal)  # culprit
    return states - states.mean()


@jax.jit
def scored(frames):
    return jnp.tanh(frames @ frames.T).sum()


def run(frames):
    frames = whitened(frames)
    return smoothed(frames), scored(frames)
