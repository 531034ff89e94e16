"""Reads the locks that uv cannot read for us."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxperf.targets.package_sources import ONLY_LOCAL, Table, git_address, read_toml
from jaxperf.targets.requirement_files import RequirementsFile

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_ON_AN_EXTRA = re.compile(
    r"""\bextra [!=]= ["'][^"']*["']|["'][^"']*["'] (not )?in (extras|dependency_groups)"""
)
_LOCAL = {"path", "directory", "editable", "virtual", "file"}


def poetry_range(text: str) -> str:
    """Return Poetry's ^1.2, ~1.2 and bare 1.2 in the standard's words."""
    clauses = []
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*]*)", text.rpartition("|")[2]):
        numbers = [int(number) for number in re.findall(r"\d+", version)]
        held = next((i for i, n in enumerate(numbers) if n), len(numbers) - 1) + 1 if sign == "^" else 2
        prefix = ".".join(map(str, numbers[:held]))
        is_range = sign in ("^", "~")
        clauses.append(
            f">={version},=={prefix}.*" if is_range else f"{sign if sign.strip('=') else '=='}{version}"
        )
    return ",".join(clauses)


def pythons_within(bounds: str) -> list[str]:
    allowed = SpecifierSet(bounds)
    return [python for python in PYTHONS if any(f"{python}.{patch}" in allowed for patch in range(40))]


def holds_on(marker: Marker | None, python: str) -> bool:
    return not marker or marker.evaluate({"python_version": python, "python_full_version": f"{python}.0"})


def _marker(package: Table) -> Marker | None:
    """A constraint installs nothing, so it holds whichever extra or group would bring the package in."""
    given = package.get("resolution-markers") or package.get("marker") or package.get("markers") or ()
    if isinstance(given, dict) and given.keys() < set(package.get("groups", ())):
        return None  # Poetry lists no marker for a group that always needs the package.
    markers = [given] if isinstance(given, str) else given.values() if isinstance(given, dict) else given
    either = " or ".join(f"({marker})" for marker in markers)
    return Marker(_ON_AN_EXTRA.sub("python_version >= '3'", either)) if either else None


def _locked(package: Table) -> str:
    """Return a constraint. PDM says in the package's own table what Poetry and uv say under `source`."""
    name, source = package["name"], package.get("source", package)
    if commit := source.get("resolved_reference") or source.get("revision"):
        return f"{name} @ {git_address(source, source.get('git') or source['url'], commit)} "
    if parts := re.fullmatch(
        r"([^?#]*)(?:\?(?:.*?subdirectory=([^&#]*))?[^#]*)?#(\w+)", source.get("git", "")
    ):
        inner = {"subdirectory": (parts[2] or "").replace("%2F", "/")}
        return f"{name} @ {git_address(inner, parts[1], parts[3])} "
    if _LOCAL & {*source, source.get("type")}:
        return f"{name}{ONLY_LOCAL}"
    if "url" in source and source.get("type") != "legacy":
        return f"{name} @ {source['url']} "
    return f"{name}=={package['version']}"


def _one_for_each_python(packages: Sequence[Table], wishes: Sequence[Requirement]) -> Iterator[str]:
    """Of several locked versions, an installer takes the newest that the Python and the project allow."""
    for python in PYTHONS:
        bounds = [wish.specifier for wish in wishes if holds_on(wish.marker, python)]
        fitting = [
            one
            for one in packages
            if holds_on(_marker(one), python)
            and python in pythons_within(poetry_range(one.get("python-versions", "")))
            and all(bound.contains(one["version"], True) for bound in bounds)
        ]
        if fitting:
            newest = max(fitting, key=lambda one: Version(one["version"]))
            yield f"{_locked(newest)}; python_version == '{python}'"


def read_package_tables(path: Path, wishes: Sequence[Requirement]) -> RequirementsFile:
    """Such a lock covers every group and platform, so it only constrains. `wishes` are those of its project."""
    document, by_name = read_toml(path), defaultdict(list)
    for package in (package for package in document.get("package", ()) if "version" in package):
        by_name[canonicalize_name(package["name"])].append(package)
    listed = RequirementsFile(python=document.get("requires-python", ""))
    for name, packages in by_name.items():
        if len(packages) > 1:
            own = [wish for wish in wishes if canonicalize_name(wish.name) == name]
            listed.constraints += _one_for_each_python(packages, own)
        else:
            marker = _marker(packages[0])
            listed.constraints.append(_locked(packages[0]) + (f"; {marker}" if marker else ""))
    return listed


def read_pipfile_lock(path: Path) -> dict[str, RequirementsFile]:
    document = json.loads(path.read_bytes())
    meta = document.pop("_meta", {})
    # Pipenv takes a package from its first source, unless the entry names another.
    others = {source["name"]: source["url"] for source in meta.get("sources", ())[1:]}

    def line(name: str, entry: Table) -> str:
        place = entry.get("path") or entry.get("file", "").removeprefix("file://")
        if place and "://" not in place:
            return os.path.normpath(Path(path.parent, place.removeprefix("file:")))
        address = git_address(entry, entry["git"], entry.get("ref")) if "git" in entry else place
        which = f" @ {address} " if address else entry["version"]
        return f"{name}{which}" + (f"; {entry['markers']}" if "markers" in entry else "")

    def section(entries: Table) -> RequirementsFile:
        listed = RequirementsFile([line(*item) for item in entries.items()])
        if named := sorted({entry.get("index") for entry in entries.values()} & others.keys()):
            listed.index_variables["UV_INDEX"] = " ".join(others[name] for name in named)
        if python := meta.get("requires", {}).get("python_version"):
            listed.python = f"=={python}.*"
        return listed

    return {"" if name == "default" else name: section(entries) for name, entries in document.items()}
