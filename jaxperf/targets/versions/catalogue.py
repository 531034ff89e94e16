"""Every release: those that ship with jaxperf, and newer ones from the user's index."""

import json
import logging
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from itertools import islice
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxperf.errors import BuildError, JaxperfError, NoSolutionError
from jaxperf.files import cache_dir, write_atomically
from jaxperf.progress import log
from jaxperf.targets.versions import index, pinning
from jaxperf.targets.versions.availability import available, is_available
from jaxperf.targets.versions.release import Release

SHIPPED = Path(__file__).with_name("catalogue.json")
_PREFIX = re.compile(r"^(jax\s*(==|[-=@ ])\s*)?v?", re.IGNORECASE)


class Catalogue:
    """Releases in version order, which is not always the order of their dates."""

    def __init__(self, shipped: Path = SHIPPED) -> None:
        stored = json.loads(shipped.read_bytes())
        self.yanked = {Version(version) for version in stored["yanked"]}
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

    def refresh(self) -> None:
        """Add what the index has gained. Being offline is not an error."""
        if self._asked_index:
            return
        self._asked_index = True
        try:
            listed = list(pinning.other_releases(sorted({*self._shipped, *self._later, *self.yanked})))
        except BuildError as error:
            log.warning(f"Newer releases may be missing. {error}")
            return
        pythons = pinning.pythons_after(self.releases)
        for jax in listed:
            try:
                self._later[Version(jax.version)] = pinning.pin_release(jax, pythons)
            except BuildError as error:
                # Where the platform has lost its wheels, this would be said of every new release, every time.
                is_news = is_available(self.releases[-1])
                log.log(
                    logging.WARNING if is_news else logging.DEBUG, f"Leaving out jax {jax.version}. {error}"
                )
        if listed:
            write_atomically(
                self._later_file, json.dumps([asdict(release) for release in self._later.values()])
            )

    def nearest(self, version: Version, works: Callable[[Release], bool] = is_available) -> list[Release]:
        """The first release that works on either side of a version."""
        older = [release for release in reversed(self.releases) if Version(release.version) < version]
        newer = [release for release in self.releases if Version(release.version) > version]
        return [found for side in (older, newer) for found in islice(filter(works, side), 1)]

    def require(
        self,
        release: Release,
        device: str = "cpu",
        python: str | None = None,
        works: Callable[[Release], bool] | None = None,
    ) -> None:
        """Raises an error that names a release which works, unless this one has wheels here.

        `works` is a stricter test of the releases to name than that they have wheels.
        """
        if is_available(release, device, python):
            return
        problem = f"jax {release.version} has no {'CUDA ' * (device == 'gpu')}wheels for {index.platform()}"
        if others := [other for other in release.pythons if is_available(release, device, other)]:
            raise NoSolutionError(f"{problem} and Python {python}. Choose --python {' or '.join(others)}.")
        if nearest := self.nearest(Version(release.version), works or partial(is_available, device=device)):
            raise NoSolutionError(f"{problem}; nearest that has: {' and '.join(r.version for r in nearest)}.")
        raise NoSolutionError(
            f"{problem} on this package index, and nor has any other release. Check the index, or measure an "
            "installation of your own as python:PATH."
        )

    def only_available(self, releases: list[Release], device: str = "cpu") -> list[Release]:
        """Keep the releases that have wheels here, and say which have not. It is an error if none has."""
        found = available(releases, device)
        if releases and not found:
            self.require(releases[-1], device)
        if missing := [release.version for release in releases if release not in found]:
            shown = (
                ", ".join(missing)
                if len(missing) < 4
                else f"{len(missing)} releases from {missing[0]} to {missing[-1]}"
            )
            log.info(f"Leaving out jax {shown}, with no wheels for {index.platform()}")
        return found

    def latest(self, released_by: str = "9999") -> Release:
        """The newest release with wheels here by that date, or else the first that came after it."""
        earlier = [release for release in reversed(self.releases) if release.date <= released_by]
        return next(filter(is_available, [*earlier, *self.releases]), self.releases[-1])

    def find(self, spelling: str) -> Release:
        """The release meant by `0.4.9`, `v0.4.9`, `jax-v0.4.9`, `jax==0.4.9`, `0.5` or `latest`."""
        if spelling.strip().lower() == "latest":
            self.refresh()
            return self.latest()
        try:
            wanted = Version(_PREFIX.sub("", spelling.strip()))
        except InvalidVersion:
            raise JaxperfError(
                f"{spelling!r} is not a jax version. Write one like 0.4.9 or latest; `jaxperf versions` lists them."
            ) from None
        if wanted >= pinning.OLDEST_RELEASE and wanted not in {*self._shipped, *self._later, *self.yanked}:
            self.refresh()
        if release := self._shipped.get(wanted) or self._later.get(wanted):
            return release
        nearest = " and ".join(release.version for release in self.nearest(wanted)) or "none on this index"
        problem = "was yanked" if wanted in self.yanked else "is not a release that jaxperf can build"
        raise JaxperfError(f"jax {wanted} {problem}; nearest: {nearest}.")

    def between(self, first: str, last: str) -> list[Release]:
        """The releases from `first` to `last`, both included. An empty end is open."""
        start = self.find(first) if first else self.releases[0]
        if not last:
            self.refresh()
        end = self.find(last) if last else self.releases[-1]
        releases = self.releases
        if releases.index(start) > releases.index(end):
            raise JaxperfError(
                f"{start.version} is newer than {end.version}. Give the older release first: "
                f"{end.version}, then {start.version}."
            )
        return releases[releases.index(start) : releases.index(end) + 1]

    def select(self, spelling: str, device: str = "cpu") -> list[Release]:
        """The releases in `all`, `A..B`, one version, or several of these joined by commas.

        A range holds only those that have wheels here.
        """
        chosen: set[str] = set()
        for part in spelling.split(","):
            first, is_range, last = (".." if part.strip().lower() == "all" else part).partition("..")
            found = self.only_available(self.between(first, last), device) if is_range else [self.find(first)]
            chosen.update(release.version for release in found)
        return [release for release in self.releases if release.version in chosen]


@cache
def catalogue() -> Catalogue:
    return Catalogue()
