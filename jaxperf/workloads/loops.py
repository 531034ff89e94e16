"""Compiled loops with tiny bodies, where the cost is the runtime's own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxperf.workloads.inputs import normal, on_device
from jaxperf.workloads.workload import Workload, close_to


def tiny_scan(steps: int) -> Workload:
    """A scan of many steps whose state is four numbers, recording their sum."""
    start, decay = np.array([1, 2, 3, 4], np.float32), np.float32(0.9999)

    @jax.jit
    def run(start: Any) -> Any:
        return lax.scan(lambda state, _: (decay * state, state.sum()), start, None, length=steps)

    expected = start * float(decay) ** steps, start.sum() * float(decay) ** np.arange(steps)
    return Workload(run, on_device(start), close_to(expected, rtol=1e-3))


def recording_scan(steps: int) -> Workload:
    """A scan that records one scalar a step in a long output array."""

    @jax.jit
    def run(start: Any) -> Any:
        def step(x: Any, _: None) -> tuple[Any, Any]:
            x = jnp.sin(x) + 0.5 * jnp.cos(3 * x)
            return x, x

        return lax.scan(step, start, None, length=steps)[1]

    def check(result: Any) -> None:
        # Step by step, since rounding errors may grow along the orbit.
        before = np.concatenate([[0.3], np.asarray(result)[: steps - 1]])
        close_to(np.sin(before) + 0.5 * np.cos(3 * before))(result)

    return Workload(run, on_device(np.float32(0.3)), check)


def scalar_while(steps: int) -> Workload:
    """A `while_loop` with scalar state that walks a table until a running total reaches a limit."""

    @jax.jit
    def run(table: Any, limit: Any) -> Any:
        return lax.while_loop(lambda s: s[1] < limit, lambda s: (s[0] + 1, s[1] + table[s[0]]), (0, 0))

    args = on_device(np.full(steps + 100, 2, np.int32), np.int32(2 * steps))
    return Workload(run, args, close_to((steps, 2 * steps), rtol=0))


def small_matrix_scan(steps: int) -> Workload:
    """A float64 scan that carries a 3 x 3 covariance through tiny matrix products."""
    moves, probes = 0.3 * normal(steps, 3, 3).astype(float), normal(steps, 3, seed=1).astype(float)

    def step(covariance: Any, move: Any, probe: Any) -> tuple[Any, Any]:
        gain = covariance @ probe
        scale = 1.0 + probe @ gain
        return move @ (covariance - gain[:, None] * gain / scale) @ move.T + np.eye(3), scale

    @jax.jit
    def run(moves: Any, probes: Any) -> Any:
        return lax.scan(lambda covariance, item: step(covariance, *item), jnp.eye(3), (moves, probes))

    def check(result: Any) -> None:
        # The filter forgets its start, so the last steps alone decide the end.
        covariance = np.eye(3)
        for move, probe in zip(moves[-200:], probes[-200:], strict=True):
            covariance, scale = step(covariance, move, probe)
        close_to((covariance, scale), rtol=1e-10, atol=1e-12)((result[0], np.asarray(result[1])[steps - 1]))

    return Workload(run, on_device(moves, probes), check)


def scan_gradient(leaves: int, steps: int) -> Workload:
    """The reverse-mode gradient of a scan whose state is a dict of separate scalars."""
    gains = np.linspace(0.1, 0.2, leaves, dtype=np.float32)
    signal = 0.5 + np.sin(np.arange(steps, dtype=np.float32))

    def loss(gains: Any, signal: Any) -> Any:
        def step(levels: Any, drive: Any) -> tuple[Any, Any]:
            new = {}
            for name, level in levels.items():
                drive = new[name] = level + gains[name] * (jnp.tanh(drive) - level)
            return new, drive

        return lax.scan(step, gains, signal)[1].sum()

    def check(result: Any) -> None:
        # Complex-step derivatives, one gain a column. Stage k runs k steps late, so all advance together.
        nudged = gains[:, None] + 1e-20j * np.eye(leaves)
        levels, total = nudged.copy(), np.zeros(leaves, complex)
        drives = np.zeros_like(levels)
        for tick in range(steps + leaves - 1):
            drives[0], drives[1:] = signal[min(tick, steps - 1)], levels[:-1]
            levels[: tick + 1] += (nudged * (np.tanh(drives) - levels))[: tick + 1]
            if tick >= leaves - 1:
                total += levels[-1]
        close_to(list(total.imag * 1e20), rtol=1e-2, atol=1e-2)(result)

    named = {f"g{index:02}": gain for index, gain in enumerate(gains)}
    return Workload(jax.jit(jax.grad(loss)), on_device(named, signal), check)
