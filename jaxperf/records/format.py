"""A record as it is stored. A field reaches the disk only by being listed here, under the format that added it."""

from dataclasses import fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from jaxperf.records.model import AxisInfo, BenchmarkInfo, Machine, Reading, Record, Result, TargetInfo
from jaxperf.stats.watch import WatchSummary

_KEYS: dict[type, dict[int, str]] = {
    Record: {
        1: "kind created machine targets benchmarks rounds results size threshold arguments format",
        2: "axis setup",
        3: "among",
        4: "reference",
    },
    Machine: {1: "name os arch cpu cores ram", 4: "model gpu"},
    TargetInfo: {
        1: "label jax jaxlib python bridged device release date commit packages variables extras",
        2: "rank notes",
        3: "requested",
    },
    BenchmarkInfo: {
        1: "function unit version type param_names params description source study",
        2: "better floor inputs edited",
        3: "data exact",
        4: "code_hash without_libraries",
    },
    Reading: {
        1: "samples status reason",
        2: "notes once finite whole watch overran",
        4: "reused projected fingerprint capacity",
    },
    Result: {
        1: "name verdict unit ratio interval base head pairs notes",
        2: "basis higher_is_better calls lost",
        3: "outputs_differ tolerated accepted",
        4: "outweighed",
    },
    AxisInfo: {2: "package kind prefix"},
    WatchSummary: {2: "calls mean stalls stall period retained"},
}


def _plain(value: Any, format: int) -> Any:
    if isinstance(value, (list, tuple)):
        return [_plain(item, format) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item, format) for key, item in value.items()}
    if type(value) not in _KEYS:
        return value
    keys = [key for since, names in _KEYS[type(value)].items() if since <= format for key in names.split()]
    if isinstance(value, Reading | Machine):  # Most use none of the later fields.
        defaults = {field.name: field.default for field in fields(value)}
        keys = keys[:3] + [key for key in keys[3:] if getattr(value, key) != defaults[key]]
    return {key: _plain(getattr(value, key), format) for key in keys}


def to_document(record: Record) -> dict[str, Any]:
    document: dict[str, Any] = _plain(record, record.format)
    if not record.reference:  # Few records have one.
        document.pop("reference", None)
    return document


@cache
def _adapter() -> TypeAdapter[Record]:
    return TypeAdapter(Record)


def from_document(document: Any) -> Record:
    """Each format only adds fields, whose defaults say what an older record meant. Raises ValidationError."""
    return _adapter().validate_python(document)
