"""Turns the user's folders, revisions and wheels into cached wheels that are named by their content."""

import functools
import hashlib
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import digest
from jaxperf.probe.identity import SOURCE_FOLDERS
from jaxperf.targets.environments import cache
from jaxperf.targets.environments.project_files import source_files
from jaxperf.targets.environments.pythons import choose_python, installed_python
from jaxperf.targets.environments.views import LAUNCHER, Views
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Library
from jaxperf.targets.versions.commits import Commit, GitError, Repository
from jaxperf.targets.versions.resolver import uv

_REQUIRES = re.compile(rb"^Requires-Dist: *(.*?)\r?\n", re.MULTILINE)


def is_jax_itself(name: str) -> bool:
    """Whether the target decides this package's version, whatever else asks for one."""
    return re.fullmatch(r"jax(lib|-(cuda|rocm)\d.*)?", canonicalize_name(name)) is not None


@dataclass(frozen=True)
class Wanted:
    """A requirement, with what is known about it if it is a project of the user's."""

    requirement: Requirement
    content: str = ""
    """A hash of the project's files."""
    set_aside: tuple[Requirement, ...] = ()
    """What the project asks of JAX. Its wheel no longer does, so that it installs on any release."""
    folder: Path | None = None
    """Where the measured process finds the project's source."""
    built: str = ""
    """A hash of the files that have no source there, such as data and compiled code."""
    needs: str = ""
    """A hash of its requirements."""

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)


def _build_wheel(project: Path, destination: Path, label: str, python: str | Path) -> None:
    if not any((project / name).exists() for name in ("pyproject.toml", "setup.py")):
        raise BuildError(
            f"{label} has no pyproject.toml or setup.py. Give the folder of an installable project."
        )
    # In a view, as a build leaves its folders, and may write a version into the source.
    uvs_cache = uv("cache", "dir", doing="finding uv's cache").strip()
    os.makedirs(uvs_cache, exist_ok=True)
    with closing(Views([project])) as views, views.lend(str(destination), uvs_cache) as view:
        view["UV_CACHE_DIR"] = uvs_cache
        options = ("--wheel", f"--python={python}", f"--out-dir={destination}")
        uv("build", *options, project, doing=f"building {label}", variables=view, launcher=LAUNCHER)


def cached_wheel(path: Path, leases: ExitStack) -> Path:
    """A copy whose address changes with its content, as a rebuilt wheel keeps its name."""
    with path.open("rb") as stream:
        key = digest([path.name, hashlib.file_digest(stream, "sha256").hexdigest()])

    def copy(folder: Path) -> None:
        shutil.copy(path, folder)

    return cache.acquire(key, f"a copy of {path.name}", copy, leases) / path.name


def _wheel_for(
    python: str | None, key: str, label: str, build: Callable[[Path, str | Path], None], leases: ExitStack
) -> Path:
    """Build a wheel with jaxperf's own Python, and once more with Python X.Y if that cannot install the first."""
    folder = cache.acquire(key, label, lambda folder: build(folder, sys.executable), leases)
    wheel = next(folder.glob("*.whl"))
    if not python:
        return wheel
    version = tuple(map(int, python.split(".")))
    tags = {*cpython_tags(version), *compatible_tags(version)}
    if not tags.isdisjoint(parse_wheel_filename(wheel.name)[3]):
        return wheel
    interpreter = installed_python(choose_python([python], label)) or python
    folder = cache.acquire(
        digest([key, python]),
        f"{label} for Python {python}",
        lambda folder: build(folder, interpreter),
        leases,
    )
    return next(folder.glob("*.whl"))


def _folder_wheel(project: Path, leases: ExitStack, python: str | None) -> Path:
    def build(folder: Path, interpreter: str | Path) -> None:
        _build_wheel(project, folder, str(project), interpreter)

    return _wheel_for(
        python, digest(list(source_files(project))), f"a wheel of {project.name}", build, leases
    )


def _committed_wheel(tree: Tree, path: str, leases: ExitStack) -> Path:
    def copy(folder: Path) -> None:
        tree.export([path], folder)

    return cache.acquire(digest([path, tree.files().get(path)]), f"a copy of {path}", copy, leases) / path


def _unfetched_files(clone: Repository) -> str:
    """List the files that a checkout lacks, and those for which it holds only a pointer of Git LFS."""
    missing = clone.text("ls-files", "--deleted")
    with suppress(GitError):  # grep fails if it finds nothing.
        missing += clone.text("grep", "--files-with-matches", "^oid sha256:", "--", ":(attr:filter=lfs)")
    return missing


def _revision_wheel(commit: Commit, leases: ExitStack, python: str | None, within: str | None = None) -> Path:
    prefix = within or commit.repository.text("rev-parse", "--show-prefix")
    tree = Tree((Repository.around(commit.repository.path) or commit.repository).path, commit)
    key, label = digest([commit.hash, prefix, tree.exported_submodules()]), f"revision {commit.short}"
    with ExitStack() as scratch:
        # A clone, not an archive: many projects take their version from git's tags.
        clone = functools.cache(lambda: scratch.enter_context(tree.checked_out()))

        def build(folder: Path, interpreter: str | Path) -> None:
            project = clone() / prefix
            installable = any((project / name).exists() for name in ("pyproject.toml", "setup.py"))
            _build_wheel(project if installable else clone(), folder, label, interpreter)

        # A wheel that was built without some data files must not be used once those have been fetched.
        if not cache.contains(key) and (missing := _unfetched_files(Repository(clone()))):
            key = digest([key, missing])
        return _wheel_for(python, key, f"a wheel of {label}", build, leases)


def _built(wheel: zipfile.ZipFile, has_source: Callable[[str], bool]) -> str:
    """A file that holds only the version changes with every commit, so it is left out."""
    members = (
        member
        for member in wheel.infolist()
        if not re.search(r"\.dist-info/|/$|(^|/)_*version_*\.py$", member.filename)
        and not (
            member.filename.endswith(".py")
            and any(has_source(os.path.join(f, member.filename)) for f in SOURCE_FOLDERS)
        )
    )
    return digest(sorted((member.filename, member.CRC) for member in members))


def _without_jax(
    wheel: Path, features: str, leases: ExitStack, has_source: Callable[[str], bool] = lambda path: False
) -> Wanted:
    set_aside = []

    def keep(line: re.Match[bytes]) -> bytes:
        if not is_jax_itself((requirement := Requirement(line[1].decode())).name):
            return line[0]
        if not requirement.marker or "extra" not in str(requirement.marker):
            set_aside.append(requirement)
        return b""

    with zipfile.ZipFile(wheel) as original:
        content = digest(sorted((member.filename, member.CRC) for member in original.infolist()))
        name = next(name for name in original.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        metadata = _REQUIRES.sub(keep, original.read(name))
        built = _built(original, has_source)

        def copy(folder: Path) -> None:
            with zipfile.ZipFile(folder / wheel.name, "w") as new:
                for member in original.infolist():
                    new.writestr(member, metadata if member.filename == name else original.read(member))

        copied = (
            cache.acquire(digest(["without jax", wheel.name, content]), wheel.name, copy, leases) / wheel.name
        )
    requirement = Requirement(f"{parse_wheel_filename(wheel.name)[0]}{features} @ {copied.as_uri()}")
    return Wanted(
        requirement, content, tuple(set_aside), built=built, needs=digest(repr(_REQUIRES.findall(metadata)))
    )


def at_commit(commit: Commit, leases: ExitStack, python: str | None = None) -> Wanted:
    return _without_jax(_revision_wheel(commit, leases, python), "", leases)


def _within_commit(location: str, features: str, leases: ExitStack, python: str | None) -> Wanted:
    """Build `git:REV:PATH`, a project or a wheel within the working folder's repository."""
    _, revision, path = location.split(":", 2)
    repository = Repository.around(Path.cwd()) or Repository(Path.cwd())
    tree = Tree(repository.path, commit := repository.commit(revision))
    wheel = (
        _committed_wheel(tree, path, leases)
        if path.endswith(".whl")
        else _revision_wheel(commit, leases, python, path)
    )
    files = tree.files()
    wanted = _without_jax(
        wheel, features, leases, lambda member: os.path.normpath(f"{path}/{member}") in files
    )
    return replace(wanted, folder=tree.top / path)


def as_wanted(
    text: str, leases: ExitStack, python: str | None = None, *, may_be_revision: bool = False
) -> Wanted:
    """Read a requirement, a project folder, a wheel or `git:REV`, and build its wheel if it needs one.

    `python` is the X.Y that will install it, which matters for compiled code.
    """
    here = Repository(Path.cwd())
    location, bracket, features = text.partition("[")
    path = Path(location).expanduser()
    is_project = os.path.exists(path / "pyproject.toml") or os.path.exists(path / "setup.py")
    is_path = location.startswith((".", "/", "~")) or (
        os.path.exists(path) and ("/" in location or path.suffix == ".whl")
    )
    folder = None
    if re.match(r"git:\w+:", text):
        return _within_commit(location, bracket + features, leases, python)
    if text.startswith("git:") and not text.startswith("git://"):
        wheel = _revision_wheel(here.commit(location.removeprefix("git:")), leases, python)
    elif is_path or is_project:
        if not path.exists():
            raise JaxperfError(f"There is no folder or wheel at {location}. Check the path.")
        folder = path.resolve() if path.is_dir() else None
        wheel = _folder_wheel(folder, leases, python) if folder else path
    elif may_be_revision and (commit := here.find(location)):
        wheel = _revision_wheel(commit, leases, python)
    else:
        try:
            return Wanted(Requirement(text))
        except InvalidRequirement:
            raise JaxperfError(
                f"{text!r} is not a requirement, a folder or a revision. Write flax, 'flax==0.8.5', ./my-project, "
                "git:main or 'NAME @ git+URL'. A file of requirements goes after -r."
            ) from None
    try:
        wanted = _without_jax(
            wheel, bracket + features, leases, lambda name: bool(folder and (folder / name).exists())
        )
        return replace(wanted, folder=folder)
    except (InvalidWheelFilename, InvalidRequirement, zipfile.BadZipFile, StopIteration):
        raise JaxperfError(
            f"{text} is not a wheel or a project folder. Name each package with its own --with, or a file of "
            "requirements with -r."
        ) from None


def of_library(library: Library, leases: ExitStack, python: str) -> Wanted:
    """Return what installs the library under test: a wheel of its source or its commit, or else its release."""
    if library.source:
        return as_wanted(library.source, leases, python)
    if library.commit:
        return at_commit(library.commit, leases, python)
    return Wanted(Requirement(f"{library.name}=={library.version}"))
