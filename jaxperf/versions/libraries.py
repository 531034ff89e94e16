"""The releases of any package, from the user's index."""

import sys
from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from jaxperf.errors import BuildError, JaxperfError, NoSolutionError
from jaxperf.versions import index
from jaxperf.versions.resolver import remembered, resolve

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def _listed(name: str) -> dict[str, str | None]:
    """Final releases with their dates, from the default index. It is empty if that does not have the package."""

    def ask() -> dict[str, str | None]:
        return {
            entry.version: str(entry.date) if entry.date else None
            for entry in index.list_versions(name)
            if not entry.yanked
        }

    try:
        return remembered(["releases", name], ask)
    except BuildError:
        return {}


def _newest(name: str, bounds: str) -> str | None:
    """uv knows every place where the user keeps packages, such as further indexes and folders of wheels."""

    def ask() -> str | None:
        try:
            return resolve([name + bounds], _PYTHON, options=["--no-deps"])[name]
        except NoSolutionError:
            return None

    return remembered(["newest", name, bounds, _PYTHON], ask)


def _offered(name: str, first: Version | None, last: Version | None) -> Iterator[str]:
    lower = [f">={first}"] * bool(first)
    version = _newest(name, ",".join(lower + [f"<={last}"] * bool(last)))
    while version:
        yield version
        version = _newest(name, ",".join([*lower, f"<{version}"]))


def date_of(name: str, version: str) -> str | None:
    return _listed(name).get(version)


def find(name: str, spelling: str) -> str:
    """The release's version as the index writes it. `latest` is the newest."""
    listed = _listed(name)
    if spelling.strip().lower() == "latest":
        if newest := max(filter(None, [*listed, _newest(name, "")]), key=Version, default=None):
            return newest
        raise _unknown(name)
    try:
        wanted = Version(spelling)
    except InvalidVersion:
        raise JaxperfError(
            f"{spelling!r} is not a version of {name}. Write one like {name}==1.2.3."
        ) from None
    if found := next((version for version in listed if Version(version) == wanted), None) or _newest(
        name, f"=={wanted}"
    ):
        return found
    known = list(listed) or list(filter(None, (_newest(name, f"<{wanted}"), _newest(name, ""))))
    if not known:
        raise _unknown(name)
    older, newer = ([v for v in known if (Version(v) < wanted) == before] for before in (True, False))
    nearest = list(dict.fromkeys(older[-1:] + newer[:1] if older and newer else older[-2:] + newer[:2]))
    raise JaxperfError(
        f"{name} has no release {wanted}; nearest: {' and '.join(f'{name}=={v}' for v in nearest)}."
    )


def _unknown(name: str) -> JaxperfError:
    return JaxperfError(
        f"The package index has no package called {name}. Check the name and the index. For a project that is not "
        "published, compare its commits: git:OLD git:NEW --repo PATH."
    )


def between(name: str, first: str, last: str) -> list[str]:
    """From `first` to `last`, both included. An empty end is open."""
    ends = [first and find(name, first), find(name, last or "latest")]
    low, high = Version(ends[0]) if first else None, Version(ends[1])
    if low and low > high:
        raise JaxperfError(
            f"{name} {low} is newer than {high}, so the range is empty. Give the older release first: "
            f"{name}=={high}, then {name}=={low}."
        )
    versions = list(_listed(name))
    if not set(filter(None, ends)) <= set(versions):
        versions += _offered(name, low, high)
    inside = (
        v for v in (*versions, *filter(None, ends)) if (not low or low <= Version(v)) and Version(v) <= high
    )
    return sorted(set(inside), key=Version)
