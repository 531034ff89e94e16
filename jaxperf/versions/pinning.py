"""Works out from the index what each release was installed with on its release day."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import date, timedelta

from packaging.version import Version

from jaxperf.errors import BuildError, NoSolutionError
from jaxperf.progress import status
from jaxperf.versions.index import Listing, list_versions
from jaxperf.versions.release import Release
from jaxperf.versions.resolver import Pins, resolve

OLDEST_RELEASE = Version("0.4.8")
_OLDEST_PYTHON_MINOR = 11
# The index cannot tell us about files that were deleted from it.
_DELETED_JAXLIBS = {
    "0.4.8": "0.4.7",
    **{version: version for version in ("0.4.9", "0.4.10", "0.4.11", "0.4.12", "0.4.16", "0.4.17")},
}
# Wheels follow a release by up to two days. A stand-in jaxlib may need a slightly newer ml_dtypes.
_DAYS_AFTER_RELEASE = (2, 16)


def as_of(released: str) -> date:
    return date.fromisoformat(released) + timedelta(days=_DAYS_AFTER_RELEASE[0])


def _pins_for(jax: Listing, jaxlib: Listing, python: str, bridged: bool) -> Pins | None:
    for days in _DAYS_AFTER_RELEASE if bridged else _DAYS_AFTER_RELEASE[:1]:
        try:
            cut_off = jax.date + timedelta(days=days) if jax.date else None
            return resolve([f"jax=={jax.version}", f"jaxlib=={jaxlib.version}"], python, as_of=cut_off)
        except NoSolutionError:
            continue
    return None


def pin_release(jax: Listing, jaxlibs: list[Listing]) -> Release:
    status(f"Resolving the packages of jax {jax.version}")
    usable = [jaxlib for jaxlib in jaxlibs if not jaxlib.yanked]
    if deleted := _DELETED_JAXLIBS.get(jax.version):
        candidates = [jaxlib for jaxlib in usable if Version(jaxlib.version) >= Version(deleted)][:1]
    else:
        candidates = [jaxlib for jaxlib in usable if Version(jaxlib.version) <= Version(jax.version)][-1:]
    for jaxlib in candidates:
        minors = sorted(int(tag[3:]) for tag in jaxlib.python_tags if re.fullmatch(r"cp3\d+", tag))
        pythons = [f"3.{minor}" for minor in minors if minor >= _OLDEST_PYTHON_MINOR]
        pins = {
            python: found for python in pythons if (found := _pins_for(jax, jaxlib, python, bool(deleted)))
        }
        if pins:
            stand_in = jaxlib.version if deleted and deleted != jaxlib.version else None
            return Release(
                jax.version, str(jax.date or date.today()), deleted or jaxlib.version, pins, stand_in
            )
    raise BuildError(
        f"The package index has no jaxlib that installs with jax {jax.version}. Try again later."
    )


def generate_catalogue() -> str:
    """The text of catalogue.json: one release a line, so that a change reads well in a diff."""
    listed = [jax for jax in list_versions("jax") if Version(jax.version) >= OLDEST_RELEASE]
    if not all(jax.date for jax in listed):
        raise BuildError("This package index gives no upload dates. Use one that does, such as PyPI.")
    jaxlibs = list_versions("jaxlib")
    with ThreadPoolExecutor(4) as pool:
        releases = pool.map(lambda jax: pin_release(jax, jaxlibs), [jax for jax in listed if not jax.yanked])
        lines = ",\n".join(json.dumps(asdict(release)) for release in releases)
    yanked = json.dumps([jax.version for jax in listed if jax.yanked])
    return f'{{"yanked": {yanked}, "releases": [\n{lines}\n]}}\n'
