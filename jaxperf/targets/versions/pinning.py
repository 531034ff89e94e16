"""Works out from the index what each release was installed with on its release day."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from datetime import date, timedelta

from packaging.version import Version

from jaxperf.errors import BuildError, NoSolutionError
from jaxperf.progress import status
from jaxperf.targets.versions import index
from jaxperf.targets.versions.release import Release
from jaxperf.targets.versions.resolver import Pins, Upload, newest, resolve

OLDEST_RELEASE = Version("0.4.8")
_OLDEST_PYTHON_MINOR = 11
# The jaxlibs that were deleted from the index, each with the next that is still there.
_DELETED_JAXLIBS = {
    "0.4.8": ("0.4.7", "0.4.13"),
    **{version: (version, "0.4.13") for version in ("0.4.9", "0.4.10", "0.4.11", "0.4.12")},
    **{version: (version, "0.4.18") for version in ("0.4.16", "0.4.17")},
}
# Wheels follow a release by up to two days. A stand-in jaxlib may need a slightly newer ml_dtypes.
_DAYS_AFTER_RELEASE = (2, 16)


def as_of(released: str) -> date:
    return date.fromisoformat(released) + timedelta(days=_DAYS_AFTER_RELEASE[0])


def _pins_for(jax: Upload, jaxlib: str, python: str, bridged: bool) -> Pins | None:
    days = _DAYS_AFTER_RELEASE[: 1 + bridged] if jax.date else ()
    for day in [*(date.fromisoformat(jax.date or "") + timedelta(days=count) for count in days), None]:
        with suppress(NoSolutionError):
            return resolve([f"jax=={jax.version}", f"jaxlib=={jaxlib}"], python, as_of=day)
    return None


def pin_release(jax: Upload, pythons: Sequence[str]) -> Release:
    """With the newest jaxlib that is no newer than it, on each of these Pythons that has that jaxlib."""
    status(f"Resolving the packages of jax {jax.version}")
    own, stand_in = _DELETED_JAXLIBS.get(jax.version, (None, None))
    wanted = f"jaxlib=={stand_in}" if stand_in else f"jaxlib<={jax.version}"
    offered = {python: found.version for python in pythons if (found := newest(wanted, [python]))}
    jaxlib = max(offered.values(), key=Version, default="")
    fitting = (python for python, version in offered.items() if version == jaxlib)
    pins = {python: met for python in fitting if (met := _pins_for(jax, jaxlib, python, bool(own)))}
    if not pins:
        raise NoSolutionError(
            f"The package index has no jaxlib that installs with jax {jax.version} on {index.platform()}."
        )
    return Release(jax.version, jax.date or str(date.today()), own or jaxlib, pins, stand_in)


def other_releases(known: Iterable[object]) -> Iterator[Upload]:
    """The releases of jax on the index but for these, newest first."""
    clauses = [f">={OLDEST_RELEASE}", *(f"!={version}" for version in known)]
    while found := newest("jax" + ",".join(clauses)):
        yield found
        clauses.append(f"!={found.version}")


def pythons_after(known: Iterable[Release]) -> list[str]:
    """The Pythons that a new release may support: those of the known ones, and the next two."""
    last = max(Version(python).minor for release in known for python in release.pins)
    return [f"3.{minor}" for minor in range(_OLDEST_PYTHON_MINOR, last + 3)]


def generate_catalogue(pythons: Sequence[str], yanked: Iterable[Version]) -> str:
    """The text of catalogue.json: one release a line, so that a change reads well in a diff."""
    listed = list(other_releases([]))[::-1]
    if undated := [jax.version for jax in listed if not jax.date]:
        raise BuildError(
            f"The package index gives no upload date for jax {undated[-1]}. Use only indexes that do, such as "
            "PyPI: an extra index counts too."
        )
    with ThreadPoolExecutor(4) as pool:
        releases = pool.map(lambda jax: pin_release(jax, pythons), listed)
        lines = ",\n".join(json.dumps(asdict(release)) for release in releases)
    return f'{{"yanked": {json.dumps(list(map(str, sorted(yanked))))}, "releases": [\n{lines}\n]}}\n'
