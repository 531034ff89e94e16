"""A performance regression tracker for JAX.

>>> import jaxperf
>>> jaxperf.compare("0.4.8", "0.4.9", jaxperf.Options(bench="RowIteration")).slower
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jaxperf.errors import JaxperfError
    from jaxperf.measure.compare import Comparison, compare
    from jaxperf.options import Options
    from jaxperf.records.model import Result

__all__ = ["Comparison", "JaxperfError", "Options", "Result", "compare"]

_HOMES = {
    "Comparison": "measure.compare",
    "compare": "measure.compare",
    "JaxperfError": "errors",
    "Options": "options",
    "Result": "records.model",
}


def __getattr__(name: str) -> object:
    # On demand, because measured environments import this package too, and lack its dependencies.
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxperf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxperf.{_HOMES[name]}"), name)
