"""Writes and reads records. Results folders merge by copying their record files together."""

import gzip
import hashlib
import json
import re
import zlib
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from jaxperf.errors import JaxperfError
from jaxperf.files import write_atomically
from jaxperf.progress import log
from jaxperf.records.format import from_document, to_document
from jaxperf.records.model import FORMAT, Record

# Not .json: asv takes every such file under its results folder for its own.
SUFFIX = ".json.gz"
MAX_RECORD_BYTES = 200_000_000


class DamagedRecord(JaxperfError):
    pass


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def file_name(created: str, kind: str, content_hash: str) -> str:
    stamp = re.sub(r"\D", "", created)[:17]
    return f"{stamp}-{kind}-{content_hash[:10]}{SUFFIX}"


def save(record: Record, results: Path) -> Path:
    content = json.dumps(to_document(record), separators=(",", ":"), allow_nan=False).encode()
    path = results / "records" / file_name(record.created, record.kind, hashlib.sha256(content).hexdigest())
    write_atomically(path, gzip.compress(content, mtime=0))
    return path


def load(path: Path) -> Record:
    def damaged(cause: object) -> DamagedRecord:
        return DamagedRecord(
            f"{path} is not a readable record ({cause}). Restore it, or delete it and measure again."
        )

    try:
        with gzip.open(path) as stream:
            content = stream.read(MAX_RECORD_BYTES + 1)
        if len(content) > MAX_RECORD_BYTES:
            raise damaged(f"over {MAX_RECORD_BYTES // 10**6} MB")
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise JaxperfError(
                f"{path} has record format {stored['format']}, and this jaxperf reads up to {FORMAT}. Upgrade jaxperf."
            )
        record = from_document(stored)
    except ValidationError as error:
        raise damaged(f"bad field {'.'.join(map(str, error.errors()[0]['loc']))}") from None
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(error) from None
    readings = [readings for rounds in record.rounds.values() for readings in rounds]
    if not record.targets or any(len(row) != len(record.targets) for row in readings):
        raise damaged("its readings do not match its targets")
    if any(reading.status == "measured" and not reading.samples for row in readings for reading in row):
        raise damaged("a reading has no samples")
    return record


def paths(results: Path, kind: str = "*") -> list[Path]:
    """Record files at any depth, oldest first, each once however often it was copied."""
    # A search does not follow links, and the folder that we write to may be one.
    folders = (results, results / "records")
    by_name = {path.name: path for folder in folders for path in folder.rglob(f"*-{kind}-*{SUFFIX}")}
    return [by_name[name] for name in sorted(by_name)]


def load_all(results: Path, *kinds: str) -> list[Record]:
    """The records of these kinds, oldest first. A damaged file is reported and passed over."""
    records = []
    for path in (path for kind in kinds for path in paths(results, kind)):
        try:
            records.append(load(path))
        except DamagedRecord as error:
            log.warning(str(error))
    return sorted(records, key=lambda record: record.created)
