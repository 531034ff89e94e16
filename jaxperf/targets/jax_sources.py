"""The ways to say where JAX comes from."""

import re
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from jaxperf.errors import JaxperfError
from jaxperf.progress import log
from jaxperf.targets.current import CURRENT, current
from jaxperf.targets.environments.installed import inventory
from jaxperf.targets.spec import Installed, JaxCommit, JaxSource, Nightly, Released, Wheels
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Commit, Repository

JAXLIB_SUFFIX = re.compile(r"(.+?)[,+ ]\s*jaxlib\s*(?:==|=|-)\s*v?(\d+(?:\.\d+)*)")


def at_commit(commit: Commit) -> JaxCommit:
    """On the last release before the commit, unless the commit needs a later jaxlib."""
    upcoming = commit.version_field("_version", "__version__")
    if not upcoming:
        raise JaxperfError(
            f"Commit {commit.short} has no jax/version.py. Point --jax-repo at a clone of JAX, or use --repo for "
            "another project."
        )
    minimum = Version(commit.version_field("_minimum_jaxlib_version") or "0")
    fitting = [r for r in catalogue().releases if Version(r.stand_in or r.jaxlib) >= minimum]
    if not fitting:
        raise JaxperfError(
            f"Commit {commit.short} needs jaxlib {minimum}, which is not released. Install it with a jaxlib of "
            "your own, and measure that as python:PATH."
        )
    release = next((r for r in reversed(fitting) if Version(r.version) < Version(upcoming)), fitting[0])
    return JaxCommit(commit, Released(release.version))


def _installed(text: str) -> tuple[str, Installed]:
    path = Path(text).expanduser().absolute()
    path = path / "bin/python" if path.is_dir() else path
    if not path.is_file():
        raise JaxperfError(
            f"There is no Python at {path}. Give an interpreter or a virtual environment's folder."
        )
    return f"python:{text}", Installed(path, inventory(path).content)


def _wheels(text: str) -> tuple[str, Wheels]:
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
    releases, newest = catalogue().releases, Version(max(versions).base_version)
    nearest = next((r for r in reversed(releases) if Version(r.version) <= newest), releases[0])
    return f"wheels:{text}", Wheels(wheels, nearest.version)


def read_jax_source(
    text: str, jax_repo: str | None = None, nightly_index: str | None = None
) -> tuple[str, JaxSource]:
    """A label and a source for a release, or for any other target that names only a JAX."""
    kind, colon, rest = text.partition(":")
    if text == CURRENT:
        found = current()
        log.info(f"Using your own environment, {found.python}, which is never changed")
        return CURRENT, found
    if kind == "nightly":
        if not nightly_index:
            raise JaxperfError(
                "A nightly needs --nightly-index URL; JAX's installation guide gives the address."
            )
        if colon and not re.fullmatch(r"\d[\w.+]*", rest):
            raise JaxperfError(f"{rest!r} is not a version. Write one like nightly:0.8.1.dev20251101.")
        return text, Nightly(nightly_index, rest or None)
    if colon and kind == "python":
        return _installed(rest)
    if (colon and kind == "wheels") or text.endswith(".whl"):
        return _wheels(text.removeprefix("wheels:"))
    pair = JAXLIB_SUFFIX.fullmatch(text)
    first = pair[1] if pair else text
    if colon and kind == "git":
        commit = Repository.open(jax_repo or ".").commit(first.removeprefix("git:"))
        return text, JaxCommit(commit, Released(catalogue().find(pair[2]).version)) if pair else at_commit(
            commit
        )
    if "/" in first and Path(first).expanduser().exists():
        return _wheels(first) if any(Path(first).glob("*.whl")) else _installed(first)
    version = catalogue().find(first).version
    return (
        (f"{version},jaxlib=={pair[2]}", Released(version, pair[2])) if pair else (version, Released(version))
    )
