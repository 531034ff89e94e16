"""Makes the spec of a revision: its code, its packages, and itself as a package if it is one."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from jaxperf.errors import BuildError, UnreachableError
from jaxperf.files import digest
from jaxperf.targets.environments import local_packages
from jaxperf.targets.environments.pythons import installed_python
from jaxperf.targets.requirement_files import RequirementsFile
from jaxperf.targets.revisions import pins
from jaxperf.targets.revisions.pin_files import PYTHONS, PinSource
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Extra, Library, Released, Revision, Spec
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Repository


def folders_up_from(top: Path, suite: Path) -> tuple[str, ...]:
    """Return the folders from the benchmarks, and from the working folder, up to the top. The deepest come first."""
    starts = (path.relative_to(top) for path in (suite, Path.cwd()) if path.is_relative_to(top))
    folders = {folder for start in starts for folder in (start, *start.parents)}
    return tuple(map(str, sorted(folders, key=lambda folder: (-len(folder.parts), folder))))


class ProjectAt:
    """The project in one tree, as the benchmarks in the first of `folders` see it."""

    def __init__(self, tree: Tree, folders: Sequence[str]) -> None:
        self.tree, self.folders = tree, list(map(PurePosixPath, folders))
        self._files = tree.files()
        self.folder = pins.project_folder(self._files, self.folders) or PurePosixPath()

    def _text(self, name: str) -> str:
        path = str(self.folder / name)
        return (self.tree.read(path) or b"").decode("utf-8-sig", "replace") if path in self._files else ""

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        with suppress(ValueError):  # The reader of its pins says what is wrong.
            return tomllib.loads(self._text("pyproject.toml"))
        return {}

    @property
    def _declared(self) -> dict[str, Any]:
        return dict(self._manifest.get("project") or self._manifest.get("tool", {}).get("poetry", {}))

    @property
    def is_package(self) -> bool:
        tools = self._manifest.get("tool", {})
        if False in (tools.get("uv", {}).get("package"), tools.get("poetry", {}).get("package-mode")):
            return False
        has_src = any(path.startswith(f"{self.folder / 'src'}/") for path in self._files)
        return (
            str(self.folder / "setup.py") in self._files
            or "build-system" in self._manifest
            or (has_src and bool(self._declared))
        )

    @property
    def name(self) -> str:
        """It is the same in every clone."""
        in_setup = re.search(
            r"(?m)(?:^|[(,])\s*name\s*=\s*[\"']?([\w.-]+)[\"']?\s*(?:[,)]|$)",
            self._text("setup.cfg") + self._text("setup.py"),
        )
        name = self._declared.get("name") or (in_setup and in_setup[1])
        origin = Repository(self.tree.top).origin.rstrip("/").removesuffix(".git")
        return canonicalize_name(name or re.split("[/:]", origin)[-1] or self.tree.top.name)

    def _local(self, path: str) -> str:
        """Return how an extra names a project or a wheel within the repository. Commits build quicker."""
        last = self.tree.last_commit
        added = [name for name in self._files.keys() - last.files().keys() if "/" in name and name[0] != "."]
        if added or self.tree.differing(last) or not last.commit:
            return str(self.tree.top / path)
        return f"git:{last.commit.hash}:{PurePosixPath(path)}"

    def _allowed_pythons(self) -> list[str]:
        bounds = SpecifierSet()
        with suppress(InvalidSpecifier):
            bounds = SpecifierSet(self._declared.get("requires-python", ""))
        allowed = [python for python in PYTHONS if f"{python}.0" in bounds or f"{python}.99" in bounds]
        pinned = [python for python in allowed if self._text(".python-version").strip().startswith(python)]
        # That file is a developer's preference. Only the manifest says what the project needs.
        return list(filter(installed_python, pinned)) or allowed or list(PYTHONS)

    def _jax(self, sources: Sequence[PinSource], python: str | None, day: str) -> tuple[Released, list[str]]:
        """Where the pins differ by Python, those of the newest one here count: older ones' stand still."""
        pythons = [python] if python else self._allowed_pythons()
        by_python, failures = {}, []
        for one in pythons:
            try:
                by_python[one] = pins.jax_of(sources, one, [day, self.tree.date])
            except BuildError as error:
                failures.append(error)
        if not by_python:
            raise failures[-1]
        able = [one for one, jax in by_python.items() if one in catalogue().find(jax.version).pins] or list(
            by_python
        )
        jax = by_python[next(filter(installed_python, reversed(able)), able[0])]
        return jax, [one for one in able if by_python[one] == jax]

    def _package(self, features: str) -> tuple[Library, list[PinSource]]:
        """Only a build tells the name and the needs of a project that computes them."""
        source, name, needs = self._local(str(self.folder)) + features, self.name, []
        if "project" not in self._manifest or "dependencies" in self._declared.get("dynamic", ()):
            with ExitStack() as leases:
                built = local_packages.as_wanted(source, leases)
            name, needs = built.name, [PinSource(name, "", RequirementsFile(list(map(str, built.set_aside))))]
        return Library(name, commit=self.tree.commit, date=self.tree.date, source=source), needs

    def _filled_in(self, spec: Spec, revision: Revision, day: str) -> Spec:
        sources = (
            [] if revision.named == ("",) else pins.chosen_sources(self.tree, self.folders, revision.named)
        )
        extras, itself = [], [""] * self.is_package
        for source in sources:
            for line in source.listed.requirements:
                path, bracket, features = line.partition("[")
                if not line.startswith("."):
                    extras.append(Extra(line, file=source.name))
                elif PurePosixPath(path) == self.folder:
                    itself.append(bracket + features)
                else:
                    extras.append(Extra(self._local(path) + bracket + features, file=source.name))
            extras += [
                Extra(line, file=source.name, is_constraint=True) for line in source.listed.constraints
            ]
        library, needs = self._package(itself[-1]) if itself and revision.has_code else (None, [])
        jax, pythons = spec.jax, self._allowed_pythons()
        if not revision.is_jax_given:
            jax, pythons = self._jax([*sources, *needs], spec.python, day)
        places = {name: value for one in sources for name, value in one.listed.index_variables.items()}
        names = tuple(source.name for source in sources)
        return replace(
            spec,
            jax=jax,
            library=library,
            anchor=library and replace(library, date=max(day, self.tree.date)),
            index_variables=places | dict(spec.index_variables),
            revision=replace(revision, extras=tuple(extras), pythons=tuple(pythons), sources=names),
        )

    def as_side(self, spec: Spec, revision: Revision, day: str) -> Spec:
        """`day` is when its open ranges are resolved. What goes wrong is raised only once the side is built."""
        revision = replace(revision, content="" if self.tree.commit else digest(self._files))
        try:
            return self._filled_in(spec, revision, day)
        except UnreachableError:
            raise
        except BuildError as error:
            return replace(spec, revision=replace(revision, problem=str(error)))
