"""Inputs made with NumPy, because JAX's random bits differ between releases."""

from typing import Any

import jax
import numpy as np


def normal(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def uniform(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).random(shape, np.float32)


def integers(limit: int, count: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).integers(0, limit, count, np.int32)


def on_device(*trees: Any) -> tuple[Any, ...]:
    return tuple(jax.tree_util.tree_map(jax.device_put, tree) for tree in trees)
