"""Makes the spec of a revision: its code, its packages, and itself as a package if it is one."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.specifiers import InvalidSpecifier
from packaging.utils import canonicalize_name

from jaxperf.errors import BuildError, UnreachableError
from jaxperf.files import digest
from jaxperf.targets.environments import local_packages
from jaxperf.targets.environments.pythons import installed_python
from jaxperf.targets.requirement_files import RequirementsFile
from jaxperf.targets.revisions import pins
from jaxperf.targets.revisions.locks import PYTHONS, poetry_range, pythons_within
from jaxperf.targets.revisions.pin_files import PinSource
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

    def _text(self, name: str, folder: PurePosixPath | None = None) -> str:
        path = str((folder or self.folder) / name)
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
        if self._files != last.files() or not last.commit:
            return str(self.tree.top / path)
        return f"git:{last.commit.hash}:{PurePosixPath(path)}"

    def _wishes_for_python(self, sources: Sequence[PinSource]) -> Iterator[tuple[str, str, bool]]:
        """Yield each file's range of Pythons, and whether the project needs that or its developers only use it."""
        of_poetry = self._manifest.get("tool", {}).get("poetry", {}).get("dependencies", {}).get("python", "")
        yield "pyproject.toml", self._declared.get("requires-python") or poetry_range(of_poetry), True
        for name in ("setup.py", "setup.cfg"):
            if found := re.search(r"python_requires\s*=\s*[\"']?([<>=!~][<>=!~\d.*, ]+)", self._text(name)):
                yield name, found[1], True
        yield from ((source.name, source.listed.python, False) for source in sources)
        texts = (self._text(".python-version", folder) for folder in self.folders)
        if found := re.search(r"(?m)^[\w@-]*?(3\.\d+)", next(filter(None, texts), "")):
            yield ".python-version", f"=={found[1]}.*", False

    def _allowed_pythons(self, sources: Sequence[PinSource]) -> tuple[list[str], list[str]]:
        """Return the Pythons to choose from, and a note on each wish that none of them meets."""
        allowed, notes = list(PYTHONS), []
        for file, bounds, is_needed in self._wishes_for_python(sources):
            with suppress(InvalidSpecifier):
                fitting = [python for python in allowed if python in pythons_within(bounds)]
                if fitting != allowed and not is_needed:
                    fitting = list(filter(installed_python, fitting))
                if not fitting:
                    notes.append(f"{file} asks for Python {bounds}, which cannot be had here.")
                allowed = fitting or allowed
        return allowed, notes

    def _jax(
        self, sources: Sequence[PinSource], pythons: Sequence[str], day: str
    ) -> tuple[Released, list[str]]:
        """Where the pins differ by Python, those of the newest one here count: older ones' stand still."""
        by_python, failures, able = {}, [], []
        for must_run in (False, True):
            for one in pythons:
                try:
                    by_python[one] = pins.jax_of(sources, one, [day, self.tree.date], must_run)
                except BuildError as error:
                    failures.append(error)
            if not by_python:
                raise failures[-1]
            if able := [one for one, jax in by_python.items() if one in catalogue().find(jax.version).pins]:
                break
        able = able or list(by_python)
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
        jax, (pythons, notes) = (
            spec.jax,
            ([spec.python], []) if spec.python else self._allowed_pythons(sources),
        )
        if not revision.is_jax_given:
            jax, pythons = self._jax([*sources, *needs], pythons, day)
        whole = RequirementsFile()
        for source in sources:
            whole.extend(source.listed)
        revision = replace(
            revision,
            extras=tuple(dict.fromkeys(extras)),
            pythons=tuple(pythons),
            sources=tuple(source.name for source in sources),
            variables=whole.variables,
            notes=(*notes, *whole.notes),
        )
        return replace(
            spec,
            jax=jax,
            library=library,
            anchor=library and replace(library, date=max(day, self.tree.date)),
            index_variables=whole.index_variables | dict(spec.index_variables),
            revision=revision,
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
