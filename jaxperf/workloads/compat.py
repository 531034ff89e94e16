"""Every difference between JAX releases that the workloads meet, decided by feature and not by number."""

import importlib
from collections.abc import Callable
from typing import Any

import jax


def shard_map(function: Callable[..., Any], mesh: Any, spec: Any) -> Any:
    transform = getattr(jax, "shard_map", None)
    if transform is None:
        transform = importlib.import_module("jax.experimental.shard_map").shard_map
    return transform(function, mesh=mesh, in_specs=spec, out_specs=spec)


def traced(jitted: Any, *args: Any) -> Callable[[], Any]:
    """Trace now, and return the function that lowers."""
    if hasattr(jitted, "trace"):
        lower: Callable[[], Any] = jitted.trace(*args).lower
        return lower
    jax.make_jaxpr(jitted)(*args)  # Fills the cache that `lower` reads.
    return lambda: jitted.lower(*args)


def as_function(closed_jaxpr: Any) -> Any:
    """A traced program as a function from flat inputs to flat outputs."""
    try:
        convert = importlib.import_module("jax.extend.core").jaxpr_as_fun
    except (ImportError, AttributeError):
        convert = jax.core.jaxpr_as_fun
    return convert(closed_jaxpr)


def temporary_bytes(jitted: Any, *args: Any) -> int:
    """The scratch memory that XLA plans for a program."""
    analysis = jitted.lower(*args).compile().memory_analysis()
    if analysis is None or not analysis.output_size_in_bytes:
        raise NotImplementedError("this jaxlib has no memory analysis for the device")
    return int(analysis.temp_size_in_bytes)
