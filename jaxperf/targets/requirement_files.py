"""Reads what -r names: requirements files, pylock.toml and uv.lock. uv does the parsing."""

import os
import re
import shlex
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.pylock import Package, Pylock, PylockValidationError
from packaging.requirements import Requirement

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.targets.versions.resolver import uv

_SCRATCH_PROJECT = '[project]\nname = "jaxperf-reader"\nversion = "0"\nrequires-python = ">=3.8"\n'
_OPTION = re.compile(r"^[ \t]*(-[rcif]|--[a-z-]+)[ \t=]*(\S.*?)(?:[ \t]+#.*)?$", re.MULTILINE)
_INDEX_OPTIONS = {
    **dict.fromkeys(("-i", "--index-url"), ("UV_DEFAULT_INDEX", "")),
    "--extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    **dict.fromkeys(("-f", "--find-links"), ("UV_FIND_LINKS", ",")),
}


@dataclass
class RequirementsFile:
    requirements: list[str] = field(default_factory=list)
    """Each is a requirement, or the path of a local project or wheel."""
    constraints: list[str] = field(default_factory=list)
    index_variables: dict[str, str] = field(default_factory=dict)
    python: str = ""
    """The versions of Python that it was written for, as a range."""
    variables: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What it says that cannot be followed."""

    def extend(self, other: "RequirementsFile") -> None:
        self.requirements += other.requirements
        self.constraints += other.constraints
        indexes = " ".join(one.index_variables.get("UV_INDEX", "") for one in (self, other)).split()
        self.index_variables |= other.index_variables
        if indexes:
            self.index_variables["UV_INDEX"] = " ".join(dict.fromkeys(indexes))
        self.python = self.python or other.python
        self.variables |= other.variables
        self.notes += other.notes


def _parsed_by_uv(path: Path, folder: Path) -> list[str]:
    """`uv add` writes out what it read, and with --frozen it resolves nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "pyproject.toml")
        project.write_text(_SCRATCH_PROJECT)
        options = (
            "--no-config",
            f"--project={scratch}",
            f"--directory={folder}",
            f"--python={sys.executable}",
            "--no-workspace",
        )
        uv("add", "--frozen", "--raw", *options, "-r", path, doing=f"reading {path.name}")
        lines = tomllib.loads(project.read_text("utf-8"))["project"].get("dependencies", [])
    return list(map(_local_as_path, lines))


def _local_as_path(line: str) -> str:
    requirement = Requirement(line)
    if not (requirement.url or "").startswith("file:"):
        return line
    features = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return unquote(urlparse(requirement.url or "").path) + features


def _add_options(path: Path, listed: RequirementsFile, seen: set[Path]) -> None:
    """`uv add` passes over constraints and indexes, so they are picked out here."""
    seen.add(path)
    for option, value in _OPTION.findall(path.read_text("utf-8-sig", errors="replace")):
        value = os.path.expandvars(shlex.split(value)[0] if value[0] in "'\"" else value.strip())
        named = (path.parent / value).resolve()
        if option in ("-c", "--constraint") and named.is_file():
            listed.constraints += _parsed_by_uv(named, Path.cwd())
        elif option in ("-r", "--requirement") and named.is_file() and named not in seen:
            _add_options(named, listed, seen)
        elif option in _INDEX_OPTIONS:
            variable, separator = _INDEX_OPTIONS[option]
            earlier = [listed.index_variables.get(variable)] if separator else []
            value = str(named) if "://" not in value and named.exists() else value
            listed.index_variables[variable] = separator.join(filter(None, [*earlier, value]))


def _in_default_groups(line: str, lock: Pylock) -> str:
    """Settle the markers on a lock's own groups and extras, which no installer takes in a requirement."""
    chosen = {"dependency_groups": lock.default_groups or ["default"], "extras": ()}

    def settled(test: re.Match[str]) -> str:
        holds = (test[1] in chosen[test[3]]) != bool(test[2])
        return f"python_version {'>=' if holds else '<'} '3'"

    return re.sub(r"""["']([^"']*)["'] (not )?in (dependency_groups|extras)""", settled, line)


def _locked_package(package: Package, folder: Path) -> str:
    marker, source = f" ; {package.marker}" if package.marker else "", package.directory or package.archive
    if source and source.path:
        return str((folder / source.path).resolve())
    if vcs := package.vcs:
        inner = f"#subdirectory={vcs.subdirectory}" if vcs.subdirectory else ""
        return f"{package.name} @ {vcs.type}+{vcs.url}@{vcs.commit_id}{inner}{marker}"
    return (
        f"{package.name}{f' @ {package.archive.url}' if package.archive else f'=={package.version}'}{marker}"
    )


def _pylock(path: Path) -> RequirementsFile:
    try:
        lock = Pylock.from_dict(tomllib.loads(path.read_text("utf-8-sig")))
    except (ValueError, PylockValidationError) as error:
        raise JaxperfError(
            f"{path} is not a readable lock ({error}). Write it again with your locking tool."
        ) from None
    return RequirementsFile(
        [_in_default_groups(_locked_package(package, path.parent), lock) for package in lock.packages],
        python=str(lock.requires_python or ""),
    )


def read_uv_lock(path: Path, *chosen: str) -> RequirementsFile:
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch, "requirements.txt")
        # The project's settings may ask for another release of uv, and a frozen lock needs none of them.
        options = (
            "--frozen",
            "--no-hashes",
            "--no-config",
            f"--project={path.parent}",
            f"--python={sys.executable}",
        )
        exported.write_text(uv("export", *options, *chosen, doing=f"reading {path.name}"), "utf-8")
        return RequirementsFile(_parsed_by_uv(exported, path.parent))


def read_requirements(location: str | Path, folder: Path | None = None) -> RequirementsFile:
    """Local projects are named from `folder`, which is the working folder by default."""
    path = Path(location).expanduser().resolve()
    if not path.is_file():
        raise JaxperfError(f"There is no file at {location}. Check the path after -r.")
    if re.fullmatch(r"pylock(\..+)?\.toml", path.name.lower()):
        return _pylock(path)
    try:
        if path.name == "uv.lock":
            return read_uv_lock(path)
        listed = RequirementsFile(_parsed_by_uv(path, folder or Path.cwd()))
    except BuildError as error:
        raise JaxperfError(
            f"{error}\n-r takes a requirements file, pylock.toml or uv.lock. For a project, use --with and its folder."
        ) from None
    _add_options(path, listed, set())
    return listed
