"""A script with an ordinary pitfall, for `jaxperf explain`."""

import jax.numpy as jnp
import numpy as np

points = jnp.asarray(np.random.default_rng(0).normal(size=(500, 3)), jnp.float32)

lengths = []
for point in points:
    lengths.append(jnp.linalg.norm(point))
print(jnp.array(lengths).mean())
