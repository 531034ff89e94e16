"""Reads each kind of file in which a project says what it depends on."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.project import ASV_CONFIGS
from jaxperf.targets.environments.local_packages import is_jax_itself
from jaxperf.targets.package_sources import MANIFEST, Sources, read_toml, with_their_sources
from jaxperf.targets.requirement_files import RequirementsFile, read_requirements, read_uv_lock
from jaxperf.targets.revisions.asv_matrix import read_matrix
from jaxperf.targets.revisions.conda_files import read_environment
from jaxperf.targets.revisions.locks import (
    poetry_range,
    pythons_within,
    read_package_tables,
    read_pipfile_lock,
)

Groups = dict[str, RequirementsFile]
"""What a file asks for. The part that always applies has the empty name."""
# How PDM and Hatch name a project in a folder of this one.
_WITHIN_THE_PROJECT = re.compile(
    r"(?:-e +)?(?:[\w.-]+ *(\[.*?\])? *@ *)?(?:file:///\$\{PROJECT_ROOT\}|\{root:uri\})/?([^ #;]*).*"
)
_BOUNDED = re.compile(
    r"(?<![\w./$-])([A-Za-z][\w.-]*(?:\[[\w, -]*\])?)((?: *,? *(?:[=<>~!]=|[<>]) *\d[\w.*+]*)+)"
)


@dataclass(frozen=True)
class PinSource:
    """A file, or one optional group in it."""

    path: str
    group: str = ""
    listed: RequirementsFile = field(default_factory=RequirementsFile)
    problem: str = ""
    """Why it cannot be read, and what to do."""

    @property
    def name(self) -> str:
        return f"{self.path}[{self.group}]" if self.group else self.path

    def wishes(self) -> Iterator[Requirement]:
        return wishes_in([*self.listed.requirements, *self.listed.constraints])


def wishes_in(lines: list[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement):  # It is a local project.
            yield Requirement(line)


def _poetry_lines(table: dict[str, Any], optional: bool = False) -> Iterator[str]:
    for name, wishes in table.items():
        for wish in wishes if isinstance(wishes, list) else [wishes]:
            wish = {"version": wish} if isinstance(wish, str) else wish
            if name == "python" or (wish.get("optional") and not optional):
                continue
            pythons = pythons_within(poetry_range(wish.get("python", "")))
            markers = [f"python_version in '{' '.join(pythons)}'", *filter(None, [wish.get("markers")])]
            features, bounds = f"[{','.join(wish.get('extras', ()))}]", poetry_range(wish.get("version", ""))
            yield f"{name}{features}{bounds}; {' and '.join(f'({m})' for m in markers)}"


def _pyproject(path: Path) -> Groups:
    document = read_toml(path)
    project, tools = document.get("project", {}), document.get("tool", {})
    poetry, of_uv = tools.get("poetry", {}), tools.get("uv", {})
    of_poetry = poetry.get("dependencies", {})
    groups = {
        extra: list(
            _poetry_lines({name: of_poetry[name] for name in names if name in of_poetry}, optional=True)
        )
        for extra, names in poetry.get("extras", {}).items()
    }
    groups |= project.get("optional-dependencies", {})
    # An extra and a group may have the same name, and neither may hide the other's pins.
    for name, more in (
        *document.get("dependency-groups", {}).items(),
        *((name, _poetry_lines(g.get("dependencies", {}))) for name, g in poetry.get("group", {}).items()),
    ):
        groups[name] = [*groups.get(name, ()), *more]
    if older := [*of_uv.get("dev-dependencies", ()), *_poetry_lines(poetry.get("dev-dependencies", {}))]:
        groups["dev"] = [*groups.get("dev", ()), *older]
    groups[""] = project.get("dependencies") or list(_poetry_lines(of_poetry))
    own = re.compile(re.sub(r"[-_.]", "[-_.]", project.get("name", "$")) + r"\s*\[(.*?)\]", re.IGNORECASE)

    def lines(group: str, within: tuple[str, ...] = ()) -> Iterator[str]:
        for line in groups.get(group, ()) if group not in within else ():
            if isinstance(line, dict):
                yield from lines(line["include-group"], (*within, group))
            elif itself := own.match(line):
                for feature in itself[1].split(","):
                    yield from lines(feature.strip(), (*within, group))
            elif local := _WITHIN_THE_PROJECT.fullmatch(line):
                yield f"{path.parent / local[2]}{local[1] or ''}"
            else:
                yield str(path.parent / line) if line.startswith(".") else line

    sources = Sources(path.parent)
    read = {group: sources.applied(lines(group), group) for group in groups}
    limits = [*of_uv.get("constraint-dependencies", ()), *of_uv.get("override-dependencies", ())]
    read[""].constraints += limits
    return read


def _package_tables(path: Path) -> Groups:
    groups = _pyproject(path.with_name(MANIFEST))
    lines = [line for name in ("", *for_benchmarks(groups)) for line in groups[name].requirements]
    return {"": read_package_tables(path, list(wishes_in(lines)))}


def _uv_lock(path: Path) -> Groups:
    """What uv would install, and the rest of the lock as constraints: other extras' and other members' packages."""
    listed = _package_tables(path)[""]
    if not (manifest := path.with_name(MANIFEST)).exists():
        return {"": listed}
    extras = read_toml(manifest).get("project", {}).get("optional-dependencies", {})
    chosen = for_benchmarks(groups := _pyproject(manifest))
    options = [f"--{'extra' if name in extras else 'group'}={name}" for name in chosen]
    listed.requirements = read_uv_lock(path, "--no-emit-project", *options).requirements
    exported = {canonicalize_name(wish.name) for wish in wishes_in(listed.requirements)}
    listed.constraints = [
        str(wish) for wish in wishes_in(listed.constraints) if canonicalize_name(wish.name) not in exported
    ]
    for name in ("", *chosen):
        listed.extend(RequirementsFile(index_variables=groups[name].index_variables))
    return {"": listed}


def _conda_environment(path: Path) -> Groups:
    return {"": read_environment(path)}


def _asv_config(path: Path) -> Groups:
    return {"": read_matrix(path)}


def _within_text(path: Path) -> Groups:
    """Return the requirements with a version that stand in a file of commands or code."""
    text = re.sub(r"(?m)(^|\s)#.*", "", path.read_text("utf-8-sig", "replace"))
    for name, value in re.findall(r"(?m)^\s*(?:ARG|ENV)\s+(\w+)[= ]\"?([\w.+-]+)", text):
        text = re.sub(rf"\$\{{?{name}\b\}}?", value, text)
    if re.search(r"(?im)^\s*FROM\s.*\bjax\b|\bjax(lib)?(\[.*?\])?(==[$%{]| *@)", text):
        raise ValueError("its JAX comes from an image, an address or a variable")
    return {"": RequirementsFile([name + bounds for name, bounds in _BOUNDED.findall(text)])}


def _of_conda_packages(path: Path) -> Groups:
    raise ValueError("it locks conda's builds, and jaxperf installs wheels")


def _by_uv(path: Path) -> Groups:
    beside = (above for above in path.parents if any((above / n).exists() for n in (*MANIFESTS, ".git")))
    return {"": read_requirements(path, next(beside, path.parent))}


# Within each table, the file that comes first speaks for its folder.
LOCKS: dict[str, Callable[[Path], Groups]] = {
    "uv.lock": _uv_lock,
    "pylock.toml": _by_uv,
    "pylock.*.toml": _by_uv,
    "poetry.lock": _package_tables,
    "pdm.lock": _package_tables,
    "Pipfile.lock": read_pipfile_lock,
    "pixi.lock": _of_conda_packages,
    "conda-lock.yml": _of_conda_packages,
}
LISTS = {"requirements.txt": _by_uv, "environment.y*ml": _conda_environment, "requirements.in": _by_uv}
MANIFESTS = {MANIFEST: _pyproject, "setup.py": _within_text, "setup.cfg": _within_text}
_OTHERS = {
    **dict.fromkeys(("*requirements*.txt", "*requirements*.in", "*constraints*.txt"), _by_uv),
    **dict.fromkeys(("requirements/*.txt", "requirements/*.in"), _by_uv),
    "environment*.y*ml": _conda_environment,
    **dict.fromkeys(ASV_CONFIGS, _asv_config),
    **dict.fromkeys(("*Dockerfile*", "Containerfile", "Pipfile", "tox.ini"), _within_text),
}
_READERS = {**LOCKS, **LISTS, **MANIFESTS, **_OTHERS}


def is_pin_file(path: str) -> bool:
    return not path.endswith((".md", ".rst")) and any(map(PurePosixPath(path).match, _READERS))


def for_benchmarks(groups: Groups) -> list[str]:
    """Return the optional groups that benchmarks are likely to need: their own, or else the tests'; and JAX's."""
    tiers = (
        [name for name in groups if re.fullmatch(tier, name)] for tier in ("bench.*", "tests?|testing", "dev")
    )
    of_jax = [
        name
        for name in ("cpu", "jax")
        if name in groups and any(is_jax_itself(wish.name) for wish in wishes_in(groups[name].requirements))
    ]
    return [*next(filter(None, tiers), []), *of_jax[:1]]


def read_pin_file(clone: Path, path: str) -> list[PinSource]:
    """Return the parts of a file. A file of no known name is taken for a requirements file."""
    reader = next((read for pattern, read in _READERS.items() if PurePosixPath(path).match(pattern)), _by_uv)
    try:
        return [
            PinSource(path, group, with_their_sources(listed))
            for group, listed in reader(clone / path).items()
        ]
    except UnreachableError:
        raise
    except (
        JaxperfError,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        yaml.YAMLError,
    ) as error:
        cause = str(error).replace(f"{clone}/", "").partition("\n-r takes")[0].strip()
        return [PinSource(path, problem=f"{path} cannot be read: {cause}")]
