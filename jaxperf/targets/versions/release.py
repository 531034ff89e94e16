"""A published version of jax."""

import hashlib
from dataclasses import dataclass

from packaging.version import Version


@dataclass(frozen=True)
class Release:
    version: str
    date: str
    jaxlib: str
    """The jaxlib that users had with it."""
    pins: dict[str, dict[str, str]]
    """For each Python X.Y that fits, every package as of the release day."""
    stand_in: str | None = None
    """The later jaxlib in `pins`, where the true one has left the public index."""

    @property
    def pythons(self) -> list[str]:
        return sorted(self.pins, key=Version)

    @property
    def id(self) -> str:
        return release_id(self.version)


def release_id(version: str) -> str:
    """What asv takes for a commit hash. It depends on the version alone, so it never changes."""
    return hashlib.sha1(f"jax=={version}".encode(), usedforsecurity=False).hexdigest()
