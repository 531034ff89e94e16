"""What a target is asked to be, before anything is built."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from jaxperf.errors import JaxperfError
from jaxperf.versions.catalogue import catalogue
from jaxperf.versions.commits import Commit, Repository
from jaxperf.versions.release import Release


@dataclass(frozen=True)
class Spec:
    label: str
    release: Release | None = None
    """The release that supplies every package which the other fields leave open."""
    jaxlib: str | None = None
    commit: Commit | None = None
    wheels: Mapping[str, Path] = field(default_factory=dict)
    interpreter: Path | None = None
    nightly_index: str | None = None
    nightly_version: str | None = None
    repinned: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    extras: tuple[str, ...] = ()
    """For this side alone."""

    @property
    def is_release(self) -> bool:
        return bool(self.release) and not (self.jaxlib or self.commit or self.wheels or self.repinned)


def release_spec(release: Release) -> Spec:
    return Spec(release.version, release)


def _newest_up_to(version: Version) -> Release:
    releases = catalogue().releases
    return next((r for r in reversed(releases) if Version(r.version) <= version), releases[0])


def _release_for(commit: Commit) -> Release:
    """The last release before the commit, unless the commit needs a later jaxlib."""
    upcoming = commit.version_field("_version", "__version__")
    if not upcoming:
        raise JaxperfError(
            f"Commit {commit.short} has no jax/version.py. Point --jax-repo at a clone of JAX."
        )
    minimum = Version(commit.version_field("_minimum_jaxlib_version") or "0")
    fitting = [r for r in catalogue().releases if Version(r.stand_in or r.jaxlib) >= minimum]
    if not fitting:
        raise JaxperfError(
            f"Commit {commit.short} needs jaxlib {minimum}, which is not released. Install it with a jaxlib of "
            "your own, and measure that as python:PATH."
        )
    return next((r for r in reversed(fitting) if Version(r.version) < Version(upcoming)), fitting[0])


def _interpreter_spec(text: str) -> Spec:
    path = Path(text).expanduser().absolute()
    path = path / "bin/python" if path.is_dir() else path
    if not path.is_file():
        raise JaxperfError(
            f"There is no Python at {path}. Give an interpreter or a virtual environment's folder."
        )
    return Spec(f"python:{text}", interpreter=path)


def _wheels_spec(text: str) -> Spec:
    places = [Path(part).expanduser().resolve() for part in text.split(",")]
    wheels: dict[str, Path] = {}
    versions = []
    for path in (
        wheel for place in places for wheel in (sorted(place.glob("*.whl")) if place.is_dir() else [place])
    ):
        try:
            name, version, _, _ = parse_wheel_filename(path.name)
        except InvalidWheelFilename as error:
            raise JaxperfError(f"{error}. Keep the name that the wheel was built with.") from None
        if not path.is_file():
            raise JaxperfError(f"There is no wheel at {path}. Check the path.")
        if name in wheels:
            raise JaxperfError(
                f"{text} holds several wheels of {name}. Name the files instead: wheels:A.whl,B.whl."
            )
        wheels[name] = path
        versions += [version] if name in ("jax", "jaxlib") else []
    if not versions:
        raise JaxperfError(f"{text} holds no wheel of jax or jaxlib. Add other packages with --with.")
    return Spec(f"wheels:{text}", _newest_up_to(Version(max(versions).base_version)), wheels=wheels)


def parse_spec(text: str, jax_repo: str | None = None, nightly_index: str | None = None) -> Spec:
    """A release in any spelling, `A,jaxlib==B`, `python:PATH`, `wheels:PATHS`, `nightly[:VERSION]` or `git:REV`."""
    kind, colon, rest = text.partition(":")
    if kind == "nightly":
        if not nightly_index:
            raise JaxperfError(
                "A nightly needs --nightly-index URL; JAX's installation guide gives the address."
            )
        if colon and not re.fullmatch(r"\d[\w.+]*", rest):
            raise JaxperfError(f"{rest!r} is not a version. Write one like nightly:0.8.1.dev20251101.")
        return Spec(text, nightly_index=nightly_index, nightly_version=rest or None)
    if colon and kind == "python":
        return _interpreter_spec(rest)
    if (colon and kind == "wheels") or text.endswith(".whl"):
        return _wheels_spec(text.removeprefix("wheels:"))
    if pair := re.fullmatch(r"(.+?)[,+ ]\s*jaxlib\s*(?:==|=|-)\s*v?(\d+(?:\.\d+)*)", text):
        text = pair[1]
    if colon and kind == "git":
        commit = Repository.open(jax_repo or ".").commit(text.removeprefix("git:"))
        release = catalogue().find(pair[2]) if pair else _release_for(commit)
        return Spec(pair[0] if pair else text, release, commit=commit)
    if "/" in text and Path(text).expanduser().exists():
        return _wheels_spec(text) if any(Path(text).glob("*.whl")) else _interpreter_spec(text)
    release = catalogue().find(text)
    return (
        Spec(f"{release.version},jaxlib=={pair[2]}", release, jaxlib=pair[2])
        if pair
        else release_spec(release)
    )
