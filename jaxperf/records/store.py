"""Writes and reads records. Results folders merge by copying their record files together."""

import gzip
import hashlib
import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TypeVar

from packaging.version import Version
from pydantic import TypeAdapter, ValidationError

from jaxperf.errors import JaxperfError
from jaxperf.files import write_atomically
from jaxperf.progress import log
from jaxperf.records.format import from_document, to_document
from jaxperf.records.model import FORMAT, Record

# Not .json: asv takes every such file under its results folder for its own.
SUFFIX = ".json.gz"
MAX_RECORD_BYTES = 200_000_000
T = TypeVar("T")


class DamagedRecord(JaxperfError):
    pass


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def save_content(content: bytes, created: str, kind: str, results: Path) -> Path:
    """Store a record, or a file beside the records. Versions that do not know a file's kind pass over it."""
    stamp = re.sub(r"\D", "", created)[:17]
    path = results / "records" / f"{stamp}-{kind}-{hashlib.sha256(content).hexdigest()[:10]}{SUFFIX}"
    write_atomically(path, gzip.compress(content, mtime=0))
    return path


def save(record: Record, results: Path) -> Path:
    content = json.dumps(to_document(record), separators=(",", ":"), allow_nan=False).encode()
    return save_content(content, record.created, record.kind, results)


def _flaw(record: Record) -> str | None:
    """Return what is wrong with a record whose fields have the right types."""
    rows = [row for rounds in record.rounds.values() for row in rounds]
    if not record.targets or any(len(row) != len(record.targets) for row in rows):
        return "its readings do not match its targets"
    if any(reading.status == "measured" and not reading.samples for row in rows for reading in row):
        return "a reading has no samples"
    amounts = {info.name for info in record.benchmarks if info.type != "track"}
    for name, rounds in record.rounds.items():
        samples = list(chain.from_iterable(reading.samples for row in rounds for reading in row))
        if not all(map(math.isfinite, samples)) or (min(samples, default=0) < 0 and name in amounts):
            return "a sample is negative, or not a number"
    try:
        datetime.fromisoformat(record.created)
        for target in record.targets:
            datetime.fromisoformat(target.date or record.created)
            if target.release and target.rank is None and record.kind != "comparison":
                Version(target.release)
    except ValueError as error:
        return f"a bad date or release: {error}"
    return None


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
    if flaw := _flaw(record):
        raise damaged(flaw)
    return record


def paths(results: Path, kind: str = "*") -> list[Path]:
    """Record files at any depth, oldest first, each once however often it was copied."""
    # A search does not follow links, and the folder that we write to may be one.
    folders = (results, results / "records")
    by_name = {path.name: path for folder in folders for path in folder.rglob(f"*-{kind}-*{SUFFIX}")}
    return [by_name[name] for name in sorted(by_name)]


def load_each(files: Iterable[Path]) -> Iterator[Record]:
    """A damaged file is reported and passed over."""
    for path in files:
        try:
            yield load(path)
        except DamagedRecord as error:
            log.warning(str(error))


def load_all(results: Path, *kinds: str) -> list[Record]:
    """The records of these kinds, oldest first."""
    records = load_each(path for kind in kinds for path in paths(results, kind))
    return sorted(records, key=lambda record: record.created)


def load_beside(results: Path, kind: str, reader: TypeAdapter[T], remedy: str) -> list[T]:
    """Return the files of a kind that is no record, oldest first. A damaged file is reported and passed over."""
    found = []
    for path in paths(results, kind):
        try:
            with gzip.open(path) as stream:
                found.append(reader.validate_json(stream.read(MAX_RECORD_BYTES)))
        except (OSError, EOFError, zlib.error, ValidationError):
            log.warning(f"{path} is not a readable {kind} file. Delete it, and {remedy}.")
    return found
