"""Reads what an environment of the user's holds. Nothing in it is changed."""

import csv
import importlib.metadata
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxperf import processes
from jaxperf.errors import JaxperfError
from jaxperf.files import digest
from jaxperf.probe.identity import SOURCE_FOLDERS
from jaxperf.targets.environments.project_files import source_files

_DESCRIBE = (
    "import json, sys; print(json.dumps(['%d.%d' % sys.version_info[:2], sys._base_executable, sys.path]))"
)


@dataclass(frozen=True)
class Distribution:
    found: importlib.metadata.Distribution

    @cached_property
    def version(self) -> str:
        return self.found.version

    @property
    def root(self) -> Path:
        return Path(str(self.found.locate_file("")))

    @cached_property
    def files(self) -> dict[str, str]:
        """The hash of each of its files in `root`, less bytecode."""
        rows = csv.reader((self.found.read_text("RECORD") or "").splitlines())
        return {
            row[0]: row[1]
            for row in rows
            if len(row) > 1 and not row[0].startswith(("..", "/")) and "__pycache__" not in row[0]
        }

    @property
    def modules(self) -> set[str]:
        """The names that it can be imported by."""
        tops = {
            name.split("/")[0].removesuffix(".py")
            for name in self.files
            if name.endswith(".py") and name.count("/") < 2
        }
        return {name for name in tops if name.isidentifier()} - {
            "test",
            "tests",
            "docs",
            "examples",
            "benchmarks",
        }

    @cached_property
    def origin(self) -> dict[str, object]:
        """Where it was installed from, if not from an index."""
        return dict(json.loads(self.found.read_text("direct_url.json") or "{}"))

    @property
    def _local_source(self) -> Path | None:
        address = urlparse(str(self.origin.get("url", "")))
        return Path(unquote(address.path)) if address.scheme == "file" else None

    @property
    def _editable_project(self) -> Path | None:
        folder = self.origin.get("dir_info")
        return self._local_source if isinstance(folder, dict) and folder.get("editable") else None

    def importable_names(self) -> set[str]:
        """Return its top-level modules. Within a namespace, which packages share, a name has two parts."""
        files = list(self.files)
        if project := self._editable_project:
            homes = (project / folder for folder in SOURCE_FOLDERS)
            patterns = ("*.py", "*/__init__.py", "*/*/__init__.py")
            files = [
                str(path.relative_to(home)) for home in homes for one in patterns for path in home.glob(one)
            ]
        modules = (
            re.fullmatch(r"(\w+(?:/\w+)??)(?:/__init__)?(?:\.[\w-]+)?\.(?:py|so)", file) for file in files
        )
        return {found[1].replace("/", ".") for found in modules if found}

    def requirement(self, name: str) -> str:
        """Return what installs it elsewhere. A package that did not come from an index is not asked for by name."""
        if not self.origin:
            return name
        if self._local_source:
            return str(self._local_source / str(self.origin.get("subdirectory", "")))
        address, checkout = str(self.origin["url"]), self.origin.get("vcs_info")
        if isinstance(checkout, dict):
            address = f"{checkout['vcs']}+{address}@{checkout['commit_id']}"
        if "subdirectory" in self.origin:
            address += f"#subdirectory={self.origin['subdirectory']}"
        return f"{name} @ {address}"

    @cached_property
    def content(self) -> str:
        """Tells apart two builds of one version. An editable project counts with its code."""
        own = sorted(pair for pair in self.files.items() if ".dist-info/" not in pair[0])
        project = self._editable_project
        sources = list(source_files(project, (".py", ".so"))) if project else []
        return digest([self.version, own, sources])

    def requirements(self, python: str) -> list[Requirement]:
        """What it needs without any of its optional features."""
        found = []
        for line in self.found.requires or ():
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                continue
            if not requirement.marker or requirement.marker.evaluate({"extra": "", "python_version": python}):
                found.append(requirement)
        return found


def distributions_in(*folders: str | Path) -> dict[str, Distribution]:
    """Where two folders have one package, the first wins, as it does on import."""
    found = reversed(list(importlib.metadata.distributions(path=list(map(str, folders)))))
    return {canonicalize_name(name): Distribution(one) for one in found if (name := one.metadata["Name"])}


@dataclass(frozen=True)
class Inventory:
    python: str
    base_python: Path
    distributions: dict[str, Distribution]

    @property
    def versions(self) -> dict[str, str]:
        return {name: self.distributions[name].version for name in sorted(self.distributions)}

    @property
    def content(self) -> str:
        return digest([self.python, {name: one.content for name, one in self.distributions.items()}])

    @property
    def is_bridged(self) -> bool:
        """An environment of ours, named by its path, is still bridged."""
        return (self.distributions["jax"].root / "jaxperf-bridge.pth").exists()


def inventory(python: Path) -> Inventory:
    described = processes.run([python, "-E", "-B", "-c", _DESCRIBE], cwd=python.parent)
    try:
        version, base, folders = json.loads(described.stdout.splitlines()[-1])
    except (ValueError, IndexError):
        raise JaxperfError(
            f"{python} does not run as Python 3.11 or later. Give another interpreter."
        ) from None
    distributions = distributions_in(*filter(None, folders))
    if Version(version) < Version("3.11") or not {"jax", "jaxlib"} <= distributions.keys():
        raise JaxperfError(
            f"{python} must be Python 3.11 or later, with jax and jaxlib installed. Give one that is."
        )
    return Inventory(version, Path(base), distributions)
