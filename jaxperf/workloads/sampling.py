"""Random numbers. The bits differ between releases, so results are checked in distribution."""

from collections import deque
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxperf.workloads.inputs import on_device, uniform
from jaxperf.workloads.workload import Workload, close_to

KEPT_DRAWS = 30
STANDARD_ERRORS = 5


def _key() -> Any:
    # What PRNGKey(42) holds, without the programs that it compiles.
    return jax.device_put(np.array([0, 42], np.uint32))


def _standard_normal(shape: tuple[int, int]) -> Callable[[Any], None]:
    def check(result: Any) -> None:
        draws = np.asarray(result, np.float64)
        np.testing.assert_equal(draws.shape, shape, "wrong shape")
        assert len(np.unique(draws[:, 0])) > 0.9 * len(draws), "a key was reused"
        assert abs(draws.mean()) < STANDARD_ERRORS * (1 / draws.size) ** 0.5, "wrong mean"
        assert abs(draws.var() - 1) < STANDARD_ERRORS * (2 / draws.size) ** 0.5, "wrong variance"

    return check


def _split_then_normal(key: Any, size: int) -> tuple[Any, Any]:
    key, subkey = jax.random.split(key)
    return key, jax.random.normal(subkey, (size,))


def split_then_normal(variant: str, size: int, rounds: int) -> Workload:
    """Rounds of splitting a key and drawing `size` normal numbers.

    - eager: Nothing is jitted.
    - jit: Each round is one jitted call.
    - numpy: NumPy's generator does the same.
    """
    draw = {
        "eager": _split_then_normal,
        # Static: a jitted function that read the size from a global would keep the first one.
        "jit": jax.jit(_split_then_normal, static_argnums=1),
        "numpy": lambda generator, size: (generator, generator.standard_normal(size, np.float32)),
    }[variant]

    def run(state: Any) -> list[Any]:
        kept: deque[Any] = deque(maxlen=KEPT_DRAWS)
        for _ in range(rounds):
            state, values = draw(state, size)
            kept.append(values)
        return list(kept)

    state = np.random.default_rng(42) if variant == "numpy" else _key()
    check = _standard_normal((min(rounds, KEPT_DRAWS), size))
    return Workload(run, (state,), check, asynchronous=variant != "numpy")


def _distinct_keys(count: int) -> Any:
    return np.random.default_rng(0).integers(0, 2**32, (count, 2), np.uint32)


def draw_per_key(variant: str, count: int) -> Workload:
    """Eight normal numbers from each of many keys.

    - loop: A Python loop goes through the keys.
    - vmap: `vmap` takes all the keys at once.
    """

    def draw(key: Any) -> Any:
        return jax.random.normal(key, (8,))

    run = {"loop": lambda keys: [draw(key) for key in keys], "vmap": jax.vmap(draw)}[variant]
    return Workload(run, on_device(_distinct_keys(count)), _standard_normal((count, 8)))


def take_subkeys(variant: str, count: int) -> Workload:
    """Splitting a key into one to keep and many to use.

    - restacked: The keys are unpacked, and stacked again.
    - sliced: The keys are sliced.
    """

    def restacked(key: Any) -> tuple[Any, Any]:
        key, *subkeys = jax.random.split(key, count + 1)
        return key, jnp.stack(subkeys)

    def sliced(key: Any) -> tuple[Any, Any]:
        keys = jax.random.split(key, count + 1)
        return keys[0], keys[1:]

    def check(result: Any) -> None:
        keys = np.asarray(jax.random.split(_key(), count + 1))
        assert len(np.unique(keys, axis=0)) == count + 1, "keys repeat"
        close_to((keys[0], keys[1:]), rtol=0, atol=0)(result)

    return Workload({"restacked": restacked, "sliced": sliced}[variant], (_key(),), check)


def choice_under_vmap(count: int) -> Workload:
    """A weighted `random.choice` among four items for each of many keys, under `vmap` and jit."""
    weights = np.array([0.1, 0.2, 0.3, 0.4], np.float32)

    def check(result: Any) -> None:
        shares = np.bincount(np.asarray(result), minlength=4) / count
        np.testing.assert_allclose(shares, weights, atol=STANDARD_ERRORS * 0.5 / count**0.5)

    run = jax.jit(jax.vmap(lambda key, p: jax.random.choice(key, 4, p=p), in_axes=(0, None)))
    return Workload(run, on_device(_distinct_keys(count), weights), check)


def _minima_by_element(grid: Any) -> Any:
    side = len(grid)
    found = np.zeros((side - 2, side - 2), bool)
    for i in range(1, side - 1):
        for j in range(1, side - 1):
            neighbours = ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1))
            found[i - 1, j - 1] = all(grid[i, j] < grid[place] for place in neighbours)
    return found


def _minima_at_once(grid: Any) -> Any:
    inner = grid[1:-1, 1:-1]
    vertical = (inner < grid[:-2, 1:-1]) & (inner < grid[2:, 1:-1])
    return vertical & (inner < grid[1:-1, :-2]) & (inner < grid[1:-1, 2:])


def local_minima(variant: str, side: int) -> Workload:
    """The local minima of a random square array.

    - jax: Python loops read a JAX array element by element.
    - numpy: Python loops read a NumPy array element by element.
    - vectorised: Shifted slices are compared at once.
    """
    grid = uniform(side, side)
    crosses = np.lib.stride_tricks.sliding_window_view(grid, (3, 3))[..., [1, 0, 2, 1, 1], [1, 1, 1, 0, 2]]
    expected = crosses.argmin(axis=-1) == 0
    run = {"jax": _minima_by_element, "numpy": _minima_by_element, "vectorised": _minima_at_once}[variant]
    return Workload(
        run,
        (grid,) if variant == "numpy" else on_device(grid),
        lambda result: np.testing.assert_array_equal(result, expected),
        asynchronous=variant == "vectorised",
    )
