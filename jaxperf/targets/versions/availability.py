"""Which releases have wheels for this platform on the user's index. uv is asked, so no table can go stale."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from packaging.version import Version

from jaxperf.errors import BuildError
from jaxperf.targets.versions import index
from jaxperf.targets.versions.release import Release
from jaxperf.targets.versions.resolver import DAY, Pins, has_wheels, newest, remembered

_out_of_reach: set[str] = set()
"""The indexes that have failed to answer this process. Each further question would wait again."""
_last_jaxlibs: dict[tuple[str, str], Version] = {}
"""Where the wheels of an index and a Python end. Known after the first miss, it spares further questions."""


CUDA_VERSIONS = (12, 13)
"""The oldest comes first, as newer drivers run it too."""


def cuda_plugin(jaxlib: str, cuda: int) -> Pins:
    return {f"jax-cuda{cuda}-plugin": jaxlib, f"jax-cuda{cuda}-pjrt": jaxlib}


def is_offered(pins: Pins, python: str) -> bool | None:
    """Whether the index has wheels of all these for this platform, or None if it is out of reach."""
    source = index.fingerprint()

    def ask() -> bool:
        if source in _out_of_reach:
            raise BuildError
        last = _last_jaxlibs.get((source, python))
        if last and Version(pins["jaxlib"]) > last:
            return False
        if not (found := has_wheels(pins, python)) and not last:
            listed = newest("jaxlib", [python])
            _last_jaxlibs[source, python] = Version(listed.version if listed else "0")
        return found

    recalled = partial(remembered, ["offered", pins, python], ask)
    try:
        return recalled(math.inf) or recalled(DAY)  # Missing wheels may yet be uploaded.
    except BuildError:
        _out_of_reach.add(source)
        return None


def is_available(release: Release, device: str = "cpu", python: str | None = None) -> bool:
    """Offline, a release counts as available: its environment may be cached."""
    choices = (
        (pins | {"jaxlib": jaxlib} | (cuda_plugin(jaxlib, cuda) if cuda else {}), version)
        for version, pins in release.pins.items()
        for jaxlib in dict.fromkeys([pins["jaxlib"], release.jaxlib])
        for cuda in (CUDA_VERSIONS if device == "gpu" else [0])
        if python in (None, version)
    )
    return any(is_offered(*choice) is not False for choice in choices)


def available(releases: Sequence[Release], device: str = "cpu") -> list[Release]:
    index.fingerprint()  # Once, and not in every thread.
    pool = ThreadPoolExecutor(4)
    try:
        answers = pool.map(lambda release: is_available(release, device), releases)
        return [release for release, answer in zip(releases, answers, strict=True) if answer]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
