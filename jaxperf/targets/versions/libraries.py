"""The releases of any package, from the user's index."""

from packaging.version import InvalidVersion, Version

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.targets.versions.resolver import DAY, Upload, newest, remembered


def _newest(name: str, bounds: str) -> Upload | None:
    """uv knows every place where the user keeps packages, such as further indexes and folders of wheels."""
    found = remembered(["listed", name, bounds], lambda: newest(name + bounds), DAY if bounds else 0)
    return found and Upload(*found)


def date_of(name: str, version: str) -> str | None:
    try:
        found = _newest(name, f"=={version}")
    except BuildError:
        return None
    return found.date if found else None


def find(name: str, spelling: str) -> str:
    """The release's version as the index writes it. `latest` is the newest."""
    if spelling.strip().lower() == "latest":
        if found := _newest(name, ""):
            return found.version
        raise _unknown(name)
    try:
        wanted = Version(spelling)
    except InvalidVersion:
        raise JaxperfError(
            f"{spelling!r} is not a version of {name}. Write one like {name}==1.2.3."
        ) from None
    if found := _newest(name, f"=={wanted}"):
        return found.version
    older, last = _newest(name, f"<{wanted}"), _newest(name, "")
    if not last:
        raise _unknown(name)
    newer = _offered(name, f">{wanted}", last.version) if Version(last.version) > wanted else []
    nearest = [*([older.version] if older else []), *newer[:1]]
    raise JaxperfError(
        f"{name} has no release {wanted}; nearest: {' and '.join(f'{name}=={v}' for v in nearest)}."
    )


def _offered(name: str, lower_bound: str, last: str) -> list[str]:
    """The releases up to `last`, oldest first."""
    versions = [last]
    while found := _newest(name, f"{lower_bound},<{versions[-1]}"):
        versions.append(found.version)
    return versions[::-1]


def _unknown(name: str) -> JaxperfError:
    return JaxperfError(
        f"The package index has no package called {name}. Check the name and the index. For a project that is not "
        "published, compare its commits: git:OLD git:NEW --repo PATH."
    )


def between(name: str, first: str, last: str) -> list[str]:
    """The releases from `first` to `last`, both included. An empty end is open."""
    ends = [first and find(name, first), find(name, last or "latest")]
    low, high = Version(ends[0]) if first else None, Version(ends[1])
    if low and low > high:
        raise JaxperfError(
            f"{name} {low} is newer than {high}, so the range is empty. Give the older release first: "
            f"{name}=={high}, then {name}=={low}."
        )
    return list(dict.fromkeys([*filter(None, ends[:1]), *_offered(name, f">={low or 0}", ends[1])]))
