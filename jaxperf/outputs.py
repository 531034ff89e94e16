"""Writes the files that commands make for the user, and never over one that the user made or edited."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.files import cache_dir, digest, write_atomically


def _receipt(path: Path, content: bytes) -> Path:
    """Return the name of a file that exists once we have written this content to this path."""
    return cache_dir() / "written" / digest([str(path.resolve()), hashlib.sha256(content).hexdigest()])


def check_replaceable(paths: Iterable[Path]) -> None:
    for path in paths:
        content = path.read_bytes() if path.is_file() else b""
        if content and not _receipt(path, content).exists():
            raise JaxperfError(
                f"{path} exists, and jaxperf did not write it, or it has been edited since. "
                "Move it, or name another place with --out."
            )


def write_output(path: Path, content: str | bytes) -> None:
    content = content.encode() if isinstance(content, str) else content
    check_replaceable([path])
    write_atomically(_receipt(path, content), "")
    write_atomically(path, content)
