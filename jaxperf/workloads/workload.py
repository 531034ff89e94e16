"""What a workload is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True)
class Workload:
    """A program, its inputs, and a check that raises when its result is wrong."""

    run: Callable[..., Any]
    args: tuple[Any, ...]
    check: Callable[[Any], None]
    fresh_args: Callable[[], tuple[Any, ...]] | None = None
    """Replaces `args` before every call, for work that JAX would otherwise do only once."""
    asynchronous: bool = True
    """False for NumPy alone, where looking for something to wait for could cost more than the work."""

    def run_once(self) -> Any:
        return jax.block_until_ready(self.run(*(self.fresh_args() if self.fresh_args else self.args)))

    def verify(self) -> None:
        """Run once and check the result."""
        self.check(self.run_once())


def close_to(expected: Any, rtol: float = 1e-4, atol: float = 1e-5) -> Callable[[Any], None]:
    """A check that the result has the shapes and values of `expected`, leaf by leaf."""

    def check(result: Any) -> None:
        leaves = jax.tree_util.tree_leaves
        for got, wanted in zip(leaves(result), leaves(expected), strict=True):
            np.testing.assert_equal(np.shape(got), np.shape(wanted), "wrong shape")
            np.testing.assert_allclose(np.asarray(got), wanted, rtol=rtol, atol=atol, equal_nan=False)

    return check
