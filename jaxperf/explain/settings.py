"""The XLA flags and JAX options that change speed on a CPU, and the releases in which each does anything."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from jaxperf.probe import jax_options
from jaxperf.probe.protocol import OPTIONS


@dataclass(frozen=True)
class Setting:
    since: str
    until: str | None
    change: str
    """What it turns off, if it `undoes` a default, and otherwise what it chooses."""
    variable: str
    value: str
    undoes: bool = False
    """It goes back to how things were before `since`."""
    changes_results: bool = False

    @property
    def setting(self) -> str:
        if self.variable == OPTIONS:
            return "; ".join(option_lines(jax_options.parse(self.value)))
        return self.value if self.variable == "XLA_FLAGS" else f"{self.variable}={self.value}"

    @property
    def variables(self) -> Mapping[str, str]:
        return {self.variable: self.value}

    def has_come_by(self, release: str) -> bool:
        return _plain(self.since) <= _plain(release)

    def applies_to(self, release: str) -> bool:
        return self.has_come_by(release) and _plain(release) <= _plain(self.until or release)


def option_lines(options: Mapping[str, object]) -> list[str]:
    return [f'jax.config.update("{name}", {value!r})' for name, value in options.items()]


def _plain(version: str) -> Version:
    return Version(Version(version).base_version)


def _flag(since: str, until: str | None, change: str, flag: str, **traits: bool) -> Setting:
    return Setting(since, until, change, "XLA_FLAGS", f"--xla_{flag}", **traits)


def _variable(since: str, until: str | None, change: str, setting: str, **traits: bool) -> Setting:
    name, value = setting.split("=")
    return Setting(since, until, change, name, value, **traits)


_EXTRA = "backend_extra_options=xla_cpu_"
SETTINGS = (
    _flag("0.4.32", "0.6.2", "the new CPU runtime", "cpu_use_thunk_runtime=false", undoes=True),
    Setting(
        "0.4.32", None, "asynchronous CPU dispatch", OPTIONS, "jax_cpu_enable_async_dispatch=false", True
    ),
    _variable(
        "0.4.36",
        "0.5.3",
        "the new tracing machinery",
        "JAX_DATA_DEPENDENT_TRACING_FALLBACK=true",
        undoes=True,
    ),
    _variable("0.5.0", None, "partitionable Threefry", "JAX_THREEFRY_PARTITIONABLE=false", undoes=True),
    _flag(
        "0.5.1",
        None,
        "the concurrent scheduler",
        "cpu_enable_concurrency_optimized_scheduler=false",
        undoes=True,
    ),
    _flag("0.5.3", "0.11.0", "the fusion emitters", "cpu_use_fusion_emitters=false", undoes=True),
    _variable("0.7.0", "0.12.0", "the Shardy partitioner", "JAX_USE_SHARDY_PARTITIONER=false", undoes=True),
    _variable("0.7.0", "0.10.1", "direct linearization", "JAX_USE_DIRECT_LINEARIZE=false", undoes=True),
    _flag("0.7.1", None, "XNNPACK", "cpu_use_xnnpack=false", undoes=True),
    _flag("0.7.1", "0.11.2", "the new fusion emitters", f"{_EXTRA}disable_new_fusion_emitters", undoes=True),
    _variable("0.8.0", "0.9.2", "pmap built on shard_map", "JAX_PMAP_SHMAP_MERGE=false", undoes=True),
    _flag("0.9.1", None, "YNNPACK's reductions", "cpu_experimental_ynn_fusion_type=-reduce", undoes=True),
    _flag(
        "0.11.1", None, "tiling propagation", "cpu_experimental_enable_tiling_propagation=false", undoes=True
    ),
    _flag("0.12.0", None, "the new tile lowering", "cpu_use_new_xtile_lowering=false", undoes=True),
    _variable(
        "0.12.1", "0.12.1", "simplified constants", "JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS=false", undoes=True
    ),
    _flag("0.4.8", None, "one thread for Eigen", "cpu_multi_thread_eigen=false"),
    _flag("0.4.8", None, "fast math", "cpu_enable_fast_math=true", changes_results=True),
    _flag("0.4.31", None, "512-bit vectors", "cpu_prefer_vector_width=512"),
    _flag("0.4.36", "0.12.1", "fewer copies in loops", "cpu_copy_insertion_use_region_analysis=true"),
    _flag("0.5.0", "0.7.0", "XNNPACK", "cpu_use_xnnpack=true"),
    _flag("0.5.3", None, "one kernel for larger loops", f"{_EXTRA}small_while_loop_byte_threshold=1048576"),
    _flag("0.6.1", None, "oneDNN", "cpu_use_onednn=true"),
    _flag("0.8.1", None, "no YNNPACK", "cpu_experimental_ynn_fusion_type="),
)


def settings_for(release: str, device: str) -> list[Setting]:
    return [s for s in SETTINGS if s.applies_to(release) and (device == "cpu" or "cpu" not in s.value)]


def flips_between(base: str, head: str) -> list[Setting]:
    """The defaults that changed between two releases, and that the later one can undo."""
    return [s for s in SETTINGS if s.undoes and _plain(base) < _plain(s.since) and s.applies_to(head)]
