"""Lets an old jax run on a later jaxlib, because its own has left the index.

This file is copied into bridged environments and loaded by a .pth file, so it stands alone. It acts
while jax is being imported, and puts back names and signatures that the later jaxlib dropped.
"""

from __future__ import annotations

import math
import sys
from importlib.machinery import ModuleSpec, PathFinder

# Every interpreter in the environment loads this file, and what it imported would be missing from import times.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType
    from typing import Any

_REMOVED_CLASSES = ("Buffer", "DeviceArrayBase", "DeviceArray", "PyLocalBuffer")
_REMOVED_PMAP_CLASSES = ("ShardedDeviceArrayBase", "ShardedDeviceArray")


def _add_placeholders(module: Any, names: Sequence[str], source: Any = None) -> None:
    for name in names:
        if not hasattr(module, name):
            setattr(module, name, getattr(source, name, None) or type(name, (), {"__slots__": ()}))


def _constant(values: Any, dtype: str = "int32") -> Any:
    import numpy as np
    from jax._src.interpreters import mlir

    return mlir.ir_constant(np.array(values, dtype), canonicalize_types=False)


def _shape(value: Any) -> tuple[int, ...]:
    from jaxlib.mlir import ir

    return tuple(ir.RankedTensorType(value.type).shape)


def _with_static_shapes(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The later LAPACK kernels are told each operand's shape, which the earlier ones read for themselves."""
    import inspect

    names = list(inspect.signature(kernel).parameters)

    def adapted(dtype: Any, *operands: Any, **options: Any) -> Any:
        for name, operand in zip(names[1:], operands, strict=False):
            if f"{name}_shape_vals" in names:
                shape = _shape(operand)
                # Only the eigenvector kernel wants its sizes as program values.
                options.setdefault(
                    f"{name}_shape_vals", tuple(map(_constant, shape)) if name == "input" else shape
                )
        return kernel(dtype, *operands, **options)

    return adapted


def _with_batch_size(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def adapted(dtype: Any, matrix: Any, *sizes: Any, **options: Any) -> Any:
        if not sizes and "batch_size" not in options:
            # The three result shapes are read only when the batch is dynamic.
            sizes = (_constant(math.prod(_shape(matrix)[:-2])), None, None, None)
        return kernel(dtype, matrix, *sizes, **options)

    return adapted


def _static_fft(operand: Any, dtype: Any, *, fft_type: Any, fft_lengths: Sequence[int]) -> Any:
    """The same FFT kernel as before, which now takes its geometry as operands."""
    import numpy as np
    from jax._src.interpreters import mlir
    from jaxlib import ducc_fft
    from jaxlib.mlir import ir

    source = _shape(operand)
    last, result_dtype = {
        "RFFT": (fft_lengths[-1] // 2 + 1, np.result_type(dtype, np.complex64)),
        "IRFFT": (fft_lengths[-1], np.finfo(dtype).dtype),
    }.get(fft_type.name, (source[-1], np.dtype(dtype)))
    target = (*source[:-1], last)
    if 0 in source + target:
        raise NotImplementedError("jaxperf's bridge cannot take the FFT of an empty array")

    def strides(shape: Sequence[int]) -> Any:
        return _constant([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])

    return ducc_fft.dynamic_ducc_fft_hlo(
        ir.RankedTensorType.get(target, mlir.dtype_to_ir_type(result_dtype)),
        operand,
        input_dtype=dtype,
        ndims=len(source),
        input_shape=_constant(target if fft_type.name == "IRFFT" else source),
        strides_in=strides(source),
        strides_out=strides(target),
        scale=_constant([1 / math.prod(fft_lengths) if fft_type.name.startswith("I") else 1], "float64"),
        fft_type=fft_type,
        fft_lengths=fft_lengths,
        result_shape=_constant(target),
    )


def _restore_kernels() -> None:
    from jaxlib import ducc_fft, lapack

    ducc_fft.ducc_fft_hlo = _static_fft
    lapack.syevd_hlo = _with_batch_size(lapack.syevd_hlo)
    for name in ("geev_hlo", "geqrf_hlo", "gesdd_hlo", "orgqr_hlo", "potrf_hlo"):
        setattr(lapack, name, _with_static_shapes(getattr(lapack, name)))


def _restore_names() -> None:
    from jaxlib import xla_client

    extension = xla_client._xla
    if xla_client._version < 170:  # jaxlib 0.4.13, under jax 0.4.8 to 0.4.12
        _add_placeholders(extension, _REMOVED_CLASSES)
        _add_placeholders(xla_client, _REMOVED_CLASSES, source=extension)
        _add_placeholders(extension.pmap_lib, _REMOVED_PMAP_CLASSES)
        extension.is_op_sharding_fully_replicated = lambda sharding: (
            len(sharding.tile_assignment_devices) == 1  # One tile is the whole array.
            or xla_client.HloSharding.from_proto(sharding).is_replicated()
        )
        extension.GSPMDSharding._op_sharding = property(
            lambda self: self._hlo_sharding.to_proto(), lambda self, value: None
        )
        _restore_kernels()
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
