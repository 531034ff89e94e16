"""An eager evaluation loop: a large product in NumPy, and small conversions for each example."""

import jax.numpy as jnp
import numpy as np

EXAMPLES = 300


def setup():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((500, 500)).astype(np.float32)
    scores = [jnp.asarray(row[:8]) for row in features[:EXAMPLES]]
    return features, scores


def similarity(features):
    norms = np.linalg.norm(features, axis=1, keepdims=True)
    unit = features / norms
    return np.sort(unit @ unit.T, axis=1)[:, -2].mean()


def labels_of(scores):
    labels = []
    for score in scores:
        positive = jnp.abs(score)
        labels.append(positive.astype(jnp.int32))  # culprit
    return labels


def run(features, scores):
    nearest = similarity(features)
    labels = labels_of(scores)
    return nearest, labels[-1]
