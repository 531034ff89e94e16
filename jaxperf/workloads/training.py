"""Turning Python lists into arrays, and training a 784-128-64-10 network on them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import integers, normal, on_device, uniform
from jaxperf.workloads.workload import Workload

WIDTHS = (784, 128, 64, 10)
BATCH = 64
RATE = 1e-3

Layers = list[tuple[Any, Any]]


def convert_lists(variant: str, samples: int) -> Workload:
    """Nested Python lists of 784 floats a sample, and their labels, converted to arrays.

    - np.array: By `np.array`.
    - np.asarray: By `np.asarray`.
    - jnp.array: By `jnp.array`.
    - jnp.asarray: By `jnp.asarray`.
    - jnp.array of np.array: By `jnp.array(np.array(...))`.
    - jnp.array of np.asarray: By `jnp.array(np.asarray(...))`.
    - jnp.asarray of np.array: By `jnp.asarray(np.array(...))`.
    - jnp.asarray of np.asarray: By `jnp.asarray(np.asarray(...))`.
    """
    converters = {
        "np.array": np.array,
        "np.asarray": np.asarray,
        "jnp.array": jnp.array,
        "jnp.asarray": jnp.asarray,
    }
    steps = [converters[name] for name in reversed(variant.split(" of "))]
    images, labels = uniform(samples, WIDTHS[0]), integers(WIDTHS[-1], samples)

    def run(images: Any, labels: Any) -> tuple[Any, Any]:
        for convert in steps:
            images, labels = convert(images), convert(labels)
        return images, labels

    def check(result: Any) -> None:
        for got, wanted in zip(result, (images, labels), strict=True):
            assert isinstance(got, jax.Array if variant.startswith("jnp") else np.ndarray), type(got)
            assert np.array_equal(got, wanted), "the values changed"

    return Workload(run, (images.tolist(), labels.tolist()), check)


def _problem(samples: int) -> tuple[Layers, Any, Any]:
    layers = [
        (normal(inner, outer, seed=inner) * (2 / inner) ** 0.5, np.zeros(outer, np.float32))
        for inner, outer in pairwise(WIDTHS)
    ]
    targets = np.eye(WIDTHS[-1], dtype=np.float32)[integers(WIDTHS[-1], samples)]
    return layers, uniform(samples, WIDTHS[0]), targets


def _cross_entropy(layers: Layers, x: Any, targets: Any) -> Any:
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    return -jnp.sum(targets * jax.nn.log_softmax(x @ weights + bias)) / len(targets)


def _step(layers: Layers, images: Any, targets: Any) -> Any:
    gradients = jax.grad(_cross_entropy)(layers, images, targets)
    return jax.tree_util.tree_map(lambda value, slope: value - RATE * slope, layers, gradients)


def _numpy_step(layers: Layers, images: Any, targets: Any) -> Layers:
    activations = [images]
    for weights, bias in layers[:-1]:
        activations.append(np.maximum(activations[-1] @ weights + bias, 0))
    odds = np.exp(activations[-1] @ layers[-1][0] + layers[-1][1])
    error = (odds / odds.sum(axis=1, keepdims=True) - targets) / len(targets)
    updated = []
    for (weights, bias), below in zip(layers[::-1], activations[::-1], strict=True):
        updated.append((weights - RATE * below.T @ error, bias - RATE * error.sum(axis=0)))
        error = error @ weights.T * (below > 0)
    return updated[::-1]


def _train(step: Callable[..., Any], layers: Layers, images: Any, targets: Any) -> Layers:
    for start in range(0, len(images), BATCH):
        layers = step(layers, images[start : start + BATCH], targets[start : start + BATCH])
    return layers


def _trained_like_numpy(layers: Layers, images: Any, targets: Any) -> Callable[[Any], None]:
    def check(result: Any) -> None:
        expected = _train(_numpy_step, layers, images, targets)
        # Judged against how far training moved, or untrained weights would pass.
        for got, wanted, start in zip(
            *map(jax.tree_util.tree_leaves, (result, expected, layers)), strict=True
        ):
            assert np.linalg.norm(np.asarray(got) - wanted) < 0.05 * np.linalg.norm(wanted - start)

    return check


def epoch(variant: str, samples: int) -> Workload:
    """An epoch of SGD on a 784-128-64-10 ReLU network, in batches of 64.

    - jit_numpy: The step is jitted, and the data is in NumPy.
    - jit_device: The step is jitted, and the data is on the device.
    - eager_numpy: Nothing is jitted, and the data is in NumPy.
    - eager_device: Nothing is jitted, and the data is on the device.
    """
    mode, source = variant.split("_")
    layers, images, targets = _problem(samples)
    step = {"eager": _step, "jit": jax.jit(_step)}[mode]
    data = {"numpy": (images, targets), "device": on_device(images, targets)}[source]
    return Workload(_train, (step, *on_device(layers), *data), _trained_like_numpy(layers, images, targets))


def first_step() -> Workload:
    """The first call of the network's jitted training step, which traces and compiles."""
    problem = _problem(BATCH)
    args = on_device(*problem)

    def fresh_args() -> tuple[Any, ...]:
        return (jax.jit(lambda *args: _step(*args)), *args)

    return Workload(_train, fresh_args(), _trained_like_numpy(*problem), fresh_args)
