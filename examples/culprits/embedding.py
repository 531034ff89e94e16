"""A step of a recommender: two dense layers, and an update of an embedding table."""

import jax
import jax.numpy as jnp
import numpy as np


def setup():
    rng = np.random.default_rng(0)
    table = jnp.asarray(rng.standard_normal((200, 8)), jnp.float32)
    items = jnp.asarray(rng.integers(0, 200, 30_000))
    features = jnp.asarray(rng.standard_normal((600, 600)), jnp.float32)
    return table, items, features, features / 25


def tower(features, weights):
    hidden = jnp.tanh(features @ weights)
    hidden = hidden - hidden.mean(axis=0)
    return jax.nn.relu(hidden @ weights.T)


def updated(table, items, strength):
    rows = table[items]
    errors = strength - jnp.tanh(rows)
    return table.at[items].add(1e-3 * errors)  # culprit


@jax.jit
def run(table, items, features, weights):
    scores = tower(features, weights)
    strength = jnp.sqrt(jnp.mean(scores**2))
    table = updated(table, items, strength)
    return table / jnp.linalg.norm(table, axis=1, keepdims=True), scores
