"""Defaults that JAX changed, and the setting that goes back to the old way."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from jaxperf.probe import jax_options
from jaxperf.probe.protocol import OPTIONS


@dataclass(frozen=True)
class Flip:
    since: str
    until: str | None
    """The last release in which the way back works."""
    change: str
    variable: str
    value: str

    @property
    def setting(self) -> str:
        if self.variable == OPTIONS:
            return "; ".join(
                f'jax.config.update("{n}", {v!r})' for n, v in jax_options.parse(self.value).items()
            )
        return self.value if self.variable == "XLA_FLAGS" else f"{self.variable}={self.value}"

    @property
    def variables(self) -> Mapping[str, str]:
        return {self.variable: self.value}


FLIPS = (
    Flip("0.4.32", "0.6.2", "the new CPU runtime", "XLA_FLAGS", "--xla_cpu_use_thunk_runtime=false"),
    Flip("0.4.32", None, "asynchronous CPU dispatch", OPTIONS, "jax_cpu_enable_async_dispatch=false"),
    Flip("0.4.36", "0.5.3", "the new tracing machinery", "JAX_DATA_DEPENDENT_TRACING_FALLBACK", "true"),
    Flip("0.5.0", None, "partitionable Threefry", "JAX_THREEFRY_PARTITIONABLE", "false"),
    Flip("0.7.0", None, "the Shardy partitioner", "JAX_USE_SHARDY_PARTITIONER", "false"),
    Flip("0.7.0", None, "direct linearization", "JAX_USE_DIRECT_LINEARIZE", "false"),
    Flip("0.8.0", "0.9.2", "pmap built on shard_map", "JAX_PMAP_SHMAP_MERGE", "false"),
)


def flips_between(base: str, head: str) -> list[Flip]:
    old, new = (Version(Version(version).base_version) for version in (base, head))
    return [f for f in FLIPS if old < Version(f.since) <= new and (not f.until or new <= Version(f.until))]
