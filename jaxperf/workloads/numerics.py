"""Library kernels: linear algebra, convolution, FFT and sort."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import normal, on_device, uniform
from jaxperf.workloads.workload import Workload, close_to


def batched_solve(systems: int) -> Workload:
    """Thousands of independent 3 x 3 linear solves."""
    matrices = uniform(systems, 3, 3) + 4 * np.eye(3, dtype=np.float32)
    solutions = uniform(systems, 3, 1, seed=1)
    return Workload(jax.jit(jnp.linalg.solve), on_device(matrices, matrices @ solutions), close_to(solutions))


def cholesky(size: int) -> Workload:
    """The Cholesky factor of one large float64 matrix."""
    factor = np.tril(uniform(size, size).astype(float)) + size * np.eye(size)
    check = close_to(factor, rtol=1e-10, atol=1e-10)
    return Workload(jax.jit(jnp.linalg.cholesky), on_device(factor @ factor.T), check)


def singular_values(size: int) -> Workload:
    """The singular values of one square matrix."""
    matrix = normal(size, size)
    run = jax.jit(lambda matrix: jnp.linalg.svd(matrix, compute_uv=False))
    return Workload(run, on_device(matrix), close_to(np.linalg.svd(matrix, compute_uv=False), atol=1e-3))


def convolution(images: int) -> Workload:
    """A 3 x 3 convolution of 32 x 32 images, from 16 channels to 16."""
    x, kernel = normal(images, 32, 32, 16), 0.1 * normal(3, 3, 16, 16, seed=1)
    layout = ("NHWC", "HWIO", "NHWC")
    run = jax.jit(lambda x, k: jax.lax.conv_general_dilated(x, k, (1, 1), "VALID", dimension_numbers=layout))
    expected = sum(x[:, i : i + 30, j : j + 30] @ kernel[i, j] for i in range(3) for j in range(3))
    return Workload(run, on_device(x, kernel), close_to(expected, atol=1e-2))


def fft(signals: int) -> Workload:
    """The real FFT of signals of 1,024 samples."""
    x = normal(signals, 1024)
    return Workload(jax.jit(jnp.fft.rfft), on_device(x), close_to(np.fft.rfft(x), atol=1e-3))


def sort(length: int) -> Workload:
    """Sorting one vector of floats."""
    x = normal(length)
    return Workload(jax.jit(jnp.sort), on_device(x), close_to(np.sort(x), rtol=0, atol=0))
