"""Lets an old jax run on a later jaxlib, because its own has left the index.

This file is copied into bridged environments and loaded by a .pth file, so it stands alone. It acts
while jax is being imported, and puts back names that the later jaxlib dropped.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_REMOVED_CLASSES = ("Buffer", "DeviceArrayBase", "DeviceArray", "PyLocalBuffer")
_REMOVED_PMAP_CLASSES = ("ShardedDeviceArrayBase", "ShardedDeviceArray")


def _add_placeholders(module: Any, names: Sequence[str], source: Any = None) -> None:
    for name in names:
        if not hasattr(module, name):
            setattr(module, name, getattr(source, name, None) or type(name, (), {"__slots__": ()}))


def _restore_names() -> None:
    from jaxlib import xla_client

    extension = xla_client._xla
    if xla_client._version < 170:  # jaxlib 0.4.13, under jax 0.4.8 to 0.4.12
        _add_placeholders(extension, _REMOVED_CLASSES)
        _add_placeholders(xla_client, _REMOVED_CLASSES, source=extension)
        _add_placeholders(extension.pmap_lib, _REMOVED_PMAP_CLASSES)
        extension.is_op_sharding_fully_replicated = lambda sharding: xla_client.HloSharding.from_proto(
            sharding
        ).is_replicated()
        extension.GSPMDSharding._op_sharding = property(
            lambda self: self._hlo_sharding.to_proto(), lambda self, value: None
        )
    elif not hasattr(extension.DebugOptions, "xla_detailed_logging_and_dumping"):
        extension.DebugOptions.xla_detailed_logging_and_dumping = extension.DebugOptions.xla_detailed_logging


def _load_past_version_check(load: Callable[[ModuleType], None], module: Any) -> None:
    import jaxlib.version

    true_version = jaxlib.version.__version__
    _restore_names()
    jaxlib.version.__version__ = sys.modules["jax.version"]._minimum_jaxlib_version
    try:
        load(module)
    finally:
        jaxlib.version.__version__ = true_version
    module.version_str = true_version
    module.version = tuple(int(part) for part in true_version.split("."))


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != "jax._src.lib":
            return None
        import jax.version  # noqa: F401

        spec: Any = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: _load_past_version_check(load, module)
        sys.meta_path.remove(self)
        return spec  # type: ignore[no-any-return]


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
