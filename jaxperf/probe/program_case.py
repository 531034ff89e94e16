"""Samples a file with `run(*args)` and optionally `setup()`: its first call, peak memory and steady call."""

import importlib.util
import inspect
import sys
import time
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jaxperf.probe import identity, runtime
from jaxperf.probe.case import Case, Subject
from jaxperf.probe.timeline import Timeline
from jaxperf.probe.timing import Sampler, garbage_collector_off

_MAX_LEAVES = 200
_VALUES_PER_LEAF = 64


def _summarise(result: Any) -> list[dict[str, Any]]:
    """Enough of a result to tell whether the two sides computed the same thing."""
    import jax
    import numpy as np

    summaries = []
    for leaf in jax.tree_util.tree_leaves(result)[:_MAX_LEAVES]:
        try:
            array = np.asarray(leaf)
            flat = array.reshape(-1)
            picked = flat[:: max(1, flat.size // _VALUES_PER_LEAF)].astype(np.complex128)
            size = float(np.abs(flat).mean(dtype=np.float64)) if flat.size else 0.0
        except (TypeError, ValueError, RuntimeError):
            continue  # Not numbers: text, a random key, an object.
        values = [size, *picked.real.tolist(), *picked.imag.tolist()]
        summaries.append({"type": f"{array.dtype}{list(array.shape)}", "values": values})
    return summaries


class _Program:
    def __init__(self, path: Path, function: str) -> None:
        sys.argv = [str(path)]
        sys.path.insert(0, str(path.parent))
        spec: Any = importlib.util.spec_from_file_location("jaxperf_program", path)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.run = getattr(module, function)
        takes_nothing = inspect.isfunction(self.run) and not inspect.signature(self.run).parameters
        self._setup = getattr(module, "setup", lambda: None)
        self._spread = not takes_nothing
        self._args = self._new_arguments()
        self.donates = False
        identity.verify()
        self.values: list[dict[str, Any]] | None = None

    def _new_arguments(self) -> tuple[Any, ...]:
        made = self._setup()
        runtime.block(made)
        if made is None or not self._spread:
            return ()
        return tuple(made) if isinstance(made, (tuple, list)) else (made,)

    def arguments(self) -> tuple[Any, ...]:
        leaves = sys.modules["jax"].tree_util.tree_leaves(self._args)
        if any(leaf.is_deleted() for leaf in leaves if hasattr(type(leaf), "is_deleted")):
            self.donates = True
            self._args = self._new_arguments()
        return self._args

    def time_calls(self, number: int) -> float:
        run, block, total = self.run, runtime.block, 0.0
        for calls in [1] * number if self.donates else [number]:
            args = self.arguments()
            started = time.perf_counter()
            for _ in range(calls):
                block(result := run(*args))
            if result is None:  # Nothing to block on, yet work may be under way.
                block(sys.modules["jax"].live_arrays())
            total += time.perf_counter() - started
        return total

    @cached_property
    def first_call(self) -> float:
        with garbage_collector_off():
            return self.time_calls(1)

    @cached_property
    def peak_memory(self) -> int:
        """Over the first two calls, whichever measures were asked for."""
        _ = self.first_call
        runtime.block(result := self.run(*self.arguments()))
        peak = runtime.peak_memory()
        self.values = _summarise(result)
        return peak


_program = cache(_Program)


class ProgramCase(Case):
    def __init__(self, address: dict[str, Any], timeline: Timeline) -> None:
        self._program = _program(Path(address["root"], address["file"]), address["function"])
        self._measure = address["measure"]
        self._timeline = timeline
        self._sampler = Sampler()
        self._recompiles = 0

    def load(self) -> None:
        if self._measure == "steady_call":
            _ = self._program.peak_memory
            runtime.settle_allocator()
            runtime.drain()

    def sample(self) -> float:
        if self._measure != "steady_call":
            return float(getattr(self._program, self._measure))
        self._program.arguments()
        before = self._timeline.compilations()
        seconds = self._sampler.sample(self._program.time_calls)
        self._recompiles += self._timeline.compilations() - before
        runtime.drain()
        return seconds

    def finish(self) -> dict[str, Any]:
        if self._measure != "steady_call":
            return {}
        notes = ["steady calls recompile; look for a new jit, function or shape in each call"]
        return {"values": self._program.values, "notes": notes if self._recompiles else []}

    def subject(self) -> Subject:
        return Subject(self._program.run, self._program.arguments)
