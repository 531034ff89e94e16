"""Reads which JAX a project's files ask for, at one of its commits."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

import yaml
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from jaxperf.errors import JaxperfError
from jaxperf.targets.requirement_files import requirements_in
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Commit

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml")
_LISTS = (
    "*requirements*.txt",
    "*requirements*.in",
    "*constraints*.txt",
    "requirements/*.txt",
    "requirements/*.in",
)
_OTHERS = ("pyproject.toml", "environment*.yml", "environment*.yaml")
_PYTHONS = ("3.11", "3.12", "3.13", "3.14")

Slot = tuple[str, str]
"""A file, and a Python version."""


def _is_one_of(path: str, patterns: Sequence[str]) -> bool:
    return any(PurePosixPath(path).match(pattern) for pattern in patterns)


def _poetry_range(text: str) -> str:
    """Poetry's ^1.2, ~1.2 and bare 1.2 in the standard's words."""
    clauses = []
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*]*)", text.partition("|")[0]):
        numbers = [int(number) for number in re.findall(r"\d+", version)]
        held = next((i for i, n in enumerate(numbers) if n), len(numbers) - 1) + 1 if sign == "^" else 2
        prefix = ".".join(map(str, numbers[:held]))
        clauses.append(
            f">={version},=={prefix}.*"
            if sign in ("^", "~")
            else f"{sign if sign.strip('=') else '=='}{version}"
        )
    return ",".join(clauses)


def _poetry_lines(table: dict[str, Any]) -> Iterator[str]:
    for name in ("jax", "jaxlib"):
        wishes = table.get(name, [])
        for wish in wishes if isinstance(wishes, list) else [wishes]:
            wish = {"version": wish} if isinstance(wish, str) else wish
            pythons = SpecifierSet(_poetry_range(wish.get("python", ""))).filter(_PYTHONS)
            markers = [f"python_version in '{' '.join(pythons)}'", *filter(None, [wish.get("markers")])]
            yield f"{name}{_poetry_range(wish.get('version', ''))}; {' and '.join(f'({m})' for m in markers)}"


def _project_lines(document: dict[str, Any]) -> Iterator[str]:
    project, tools = document.get("project", {}), document.get("tool", {})
    groups = (
        *project.get("optional-dependencies", {}).values(),
        *document.get("dependency-groups", {}).values(),
    )
    yield from (line for line in chain(project.get("dependencies", []), *groups) if isinstance(line, str))
    poetry = tools.get("poetry", {})
    for holder in (poetry, *poetry.get("group", {}).values()):
        yield from _poetry_lines(holder.get("dependencies", {}))


def _lock_lines(document: dict[str, Any]) -> Iterator[str]:
    for package in document.get("package", document.get("packages", [])):
        markers = package.get("resolution-markers") or [package.get("marker") or package.get("markers")]
        for marker in markers if "version" in package else ():
            yield f"{package['name']}=={package['version']}" + (
                f"; {marker}" if isinstance(marker, str) else ""
            )


def _conda_lines(document: dict[str, Any]) -> Iterator[str]:
    for entry in document.get("dependencies") or ():
        if isinstance(entry, dict):
            yield from entry.get("pip") or ()
        elif named := re.match(r"(?:.*::)?(jax|jaxlib)\b(?![-_])\s*(?:=?(\d[\w.]*)|([<>=!]\S+))", str(entry)):
            # To conda, one = and a bare version both mean any release that starts so.
            yield (
                f"{named[1]}=={named[2].rstrip('.')}.*"
                if named[2]
                else named[1] + re.sub(r"(?<=\d)=.*", "", named[3])
            )


def _lines(path: str, text: str) -> list[str]:
    try:
        if path.endswith((".yml", ".yaml")):
            return list(_conda_lines(yaml.safe_load(text) or {}))
        if path.endswith((".toml", ".lock")):
            return list((_lock_lines if _is_one_of(path, _LOCKS) else _project_lines)(tomllib.loads(text)))
    except (ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise JaxperfError(
            f"{path} cannot be read ({error}). Mend it, or name the files that pin jax."
        ) from None
    # Only these lines, as the others may name files or projects that are not at hand.
    of_jax = re.findall(r"(?im)^[ \t]*jax(?:lib)?(?![\w.-])(?:.*\\\r?\n)*.*", text)
    return requirements_in(of_jax, path) if of_jax else []


def _holds(marker: Marker | None, python: str) -> bool:
    return not marker or marker.evaluate({"python_version": python, "python_full_version": f"{python}.0"})


def _target(path: str, wanted: dict[str, SpecifierSet]) -> str:
    """The newest release that fits, as an installer would choose."""
    releases = catalogue().releases
    exact = {
        name: s.version
        for name, clauses in wanted.items()
        for s in clauses
        if s.operator == "==" and "*" not in s.version
    }
    if "jax" in exact:
        release = catalogue().find(exact["jax"])
    else:
        catalogue().refresh()
        fitting = [r for r in catalogue().releases if r.version in wanted["jax"]]
        if not fitting:
            raise JaxperfError(
                f"{path} asks for jax{wanted['jax']}, which no release fits. See `jaxperf versions`."
            )
        release = next((r for r in reversed(fitting) if r.jaxlib in wanted["jaxlib"]), fitting[-1])
    if release.jaxlib in wanted["jaxlib"]:
        return release.version
    jaxlibs = [*filter(None, [exact.get("jaxlib")]), *wanted["jaxlib"].filter(r.jaxlib for r in releases)]
    return (
        f"{release.version},jaxlib=={Version(max(jaxlibs, key=Version)).base_version}"
        if jaxlibs
        else release.version
    )


def pinned_targets(commit: Commit, patterns: Sequence[str] = ()) -> dict[Slot, str]:
    """What each file asks for on this platform, under each Python. A lock speaks for its folder's pyproject.toml."""
    listed = commit.repository.text("ls-tree", "-r", "-z", "--full-tree", "--name-only", commit.hash).split(
        "\0"
    )
    if patterns:
        paths = [path for path in listed if any(fnmatch(path, pattern) for pattern in patterns)]
    else:
        paths = [path for path in listed if path and _is_one_of(path, (*_LOCKS, *_LISTS, *_OTHERS))]
    locked = {
        str(PurePosixPath(path).with_name("pyproject.toml")) for path in paths if _is_one_of(path, _LOCKS)
    }
    wanted: dict[Slot, dict[str, SpecifierSet]] = defaultdict(lambda: defaultdict(SpecifierSet))
    for path in (path for path in paths if path not in locked):
        for line in _lines(path, commit.read(path).removeprefix("\ufeff")):
            with suppress(InvalidRequirement):
                requirement = Requirement(line)
                if (name := requirement.name.lower()) in ("jax", "jaxlib") and requirement.specifier:
                    for python in (python for python in _PYTHONS if _holds(requirement.marker, python)):
                        wanted[path, python][name] &= requirement.specifier
    return {slot: _target(slot[0], clauses) for slot, clauses in wanted.items()}


def upgrades(before: dict[Slot, str], after: dict[Slot, str]) -> list[tuple[str, str]]:
    """Each different pair of targets that a change moves between, or if it moves none, the one that it stays on."""
    latest = catalogue().find("latest").version

    def counterpart(slot: Slot, side: dict[Slot, str]) -> str:
        """The other side's pin to compare with, which may have moved to another file."""
        return side.get(slot) or next(
            (target for (_, python), target in side.items() if python == slot[1]), latest
        )

    pairs = dict.fromkeys((counterpart(slot, before), counterpart(slot, after)) for slot in before | after)
    return [pair for pair in pairs if pair[0] != pair[1]] or list(pairs)[:1] or [(latest, latest)]
