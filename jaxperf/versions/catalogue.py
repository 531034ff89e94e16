"""Every release: those that ship with jaxperf, and newer ones from the user's index."""

import json
import re
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import cache_dir, write_atomically
from jaxperf.progress import log
from jaxperf.versions import index, pinning
from jaxperf.versions.release import Release
from jaxperf.versions.resolver import DAY

SHIPPED = Path(__file__).with_name("catalogue.json")
_PREFIX = re.compile(r"^(jax\s*(==|[-=@ ])\s*)?v?", re.IGNORECASE)


class Catalogue:
    """Releases in version order, which is not always the order of their dates."""

    def __init__(self, shipped: Path = SHIPPED) -> None:
        stored = json.loads(shipped.read_bytes())
        self._yanked = {Version(version) for version in stored["yanked"]}
        self._shipped = {Version(entry["version"]): Release(**entry) for entry in stored["releases"]}
        self._later_file = cache_dir() / "later-releases.json"
        self._asked_index = False
        try:
            later = [Release(**entry) for entry in json.loads(self._later_file.read_bytes())]
        except (OSError, ValueError, TypeError):
            later = []
        self._later = {Version(release.version): release for release in later}

    @property
    def releases(self) -> list[Release]:
        return [release for _, release in sorted((self._later | self._shipped).items())]

    def refresh(self, max_age: float = DAY) -> None:
        """Add what the index has gained. Being offline is not an error."""
        if self._asked_index or (
            self._later_file.exists() and time.time() - self._later_file.stat().st_mtime < max_age
        ):
            return
        self._asked_index = True
        try:
            listed = [
                jax for jax in index.list_versions("jax") if Version(jax.version) >= pinning.OLDEST_RELEASE
            ]
        except BuildError as error:
            log.warning(f"Newer releases may be missing. {error}")
            return
        self._yanked |= {Version(jax.version) for jax in listed if jax.yanked}
        for jax in listed:
            if Version(jax.version) not in {*self._shipped, *self._later, *self._yanked}:
                try:
                    self._later[Version(jax.version)] = pinning.pin_release(
                        jax, index.list_versions("jaxlib")
                    )
                except BuildError as error:
                    log.warning(f"Leaving out jax {jax.version}. {error}")
        write_atomically(self._later_file, json.dumps([asdict(release) for release in self._later.values()]))

    def find(self, spelling: str) -> Release:
        """The release meant by `0.4.9`, `v0.4.9`, `jax-v0.4.9`, `jax==0.4.9`, `0.5` or `latest`."""
        if spelling.strip().lower() == "latest":
            self.refresh()
            return self.releases[-1]
        try:
            wanted = Version(_PREFIX.sub("", spelling.strip()))
        except InvalidVersion:
            raise JaxperfError(
                f"{spelling!r} is not a jax version. Write one like 0.4.9 or latest; `jaxperf versions` lists them."
            ) from None
        if wanted >= pinning.OLDEST_RELEASE and wanted not in {*self._shipped, *self._later, *self._yanked}:
            self.refresh(max_age=0)
        if release := self._shipped.get(wanted) or self._later.get(wanted):
            return release
        older = [release.version for release in self.releases if Version(release.version) < wanted]
        newer = [release.version for release in self.releases if Version(release.version) > wanted]
        problem = "was yanked" if wanted in self._yanked else "is not a release that jaxperf can build"
        raise JaxperfError(f"jax {wanted} {problem}; nearest: {' and '.join(older[-1:] + newer[:1])}.")

    def between(self, first: str, last: str) -> list[Release]:
        """From `first` to `last`, both included. An empty end is open."""
        start = self.find(first) if first else self.releases[0]
        end = self.find(last or "latest")
        releases = self.releases
        if releases.index(start) > releases.index(end):
            raise JaxperfError(
                f"{start.version} is newer than {end.version}. Give the older release first: "
                f"{end.version}, then {start.version}."
            )
        return releases[releases.index(start) : releases.index(end) + 1]

    def select(self, spelling: str) -> list[Release]:
        """The releases in `all`, `A..B`, one version, or several of these joined by commas."""
        chosen: set[str] = set()
        for part in spelling.split(","):
            first, is_range, last = (".." if part.strip().lower() == "all" else part).partition("..")
            chosen.update(r.version for r in (self.between(first, last) if is_range else [self.find(first)]))
        return [release for release in self.releases if release.version in chosen]


@cache
def catalogue() -> Catalogue:
    return Catalogue()
