"""Writes one comparison as an asv project of its own, in which its sides are named base and head."""

import hashlib
import json
from pathlib import Path
from statistics import median

from jaxperf.asv_plugin import result_files, tables
from jaxperf.dashboard.folder import replacing, write_manifest
from jaxperf.history.curve import Point
from jaxperf.project import PLUGIN
from jaxperf.records.legacy import up_to_date
from jaxperf.records.model import Record

_MANIFEST = ".jaxperf-export"
_SIDES = {"base": 0, "head": -1}


def _point(record: Record, name: str, side: str) -> Point:
    """The value that the comparison reported, and the range of its processes."""
    readings = [pair[_SIDES[side]] for pair in record.rounds.get(name, [])]
    result = next((result for result in record.results if result.name == name), None)
    for reading in readings:
        if reading.status != "measured":
            return Point(side, status=reading.status)
    if not readings:
        return Point(side, status="failed" if result and result.verdict == "failed" else "skipped")
    values = [median(reading.samples) for reading in readings]
    reported = getattr(result, side, None)
    return Point(side, median(values) if reported is None else reported, (min(values), max(values)))


def export_comparison(record: Record, out: Path, results: Path) -> None:
    (record,) = up_to_date([record])
    listing = tables.listing_of(record.benchmarks)
    machine = tables.machine_fields(record.machine)
    aliases = {}
    with replacing(out, _MANIFEST, results) as draft:
        result_files.save_listing(draft / "results", listing)
        result_files.save_machine(draft / "results", machine)
        for side, position in _SIDES.items():
            # Never a release's id: both sides may be one release, with different settings.
            commit = hashlib.sha1(f"{side} {record.created}".encode(), usedforsecurity=False).hexdigest()
            aliases[side] = {"id": commit, "label": result_files.clean_text(record.targets[position].label)}
            rows = tables.rows_of(((b, _point(record, b.name, side)) for b in record.benchmarks), listing)
            # asv compares only within one environment, so both sides go under the base's device.
            device = record.targets[0].device
            name, file = tables.result_file(machine, device, record.size, commit, record.created, rows)
            file.save(draft / "results" / name)
        config = {
            "version": 1,
            "project": "jax",
            "plugins": [PLUGIN],
            "repo": "jax-releases",
            "dvcs": "jaxperf",
            "branches": ["latest"],
            "environment_type": "jaxperf",
            "results_dir": "results",
            "jaxperf": {"aliases": aliases},
        }
        (draft / "asv.conf.json").write_text(json.dumps(config, indent=4) + "\n")
        write_manifest(draft, _MANIFEST)
