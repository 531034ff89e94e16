"""Reads each kind of file in which a project says what it depends on."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from jaxperf.errors import JaxperfError, UnreachableError
from jaxperf.targets.environments.local_packages import is_jax_itself
from jaxperf.targets.requirement_files import RequirementsFile, read_requirements, read_uv_lock

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
Groups = dict[str, RequirementsFile]
"""What a file asks for. The part that always applies has the empty name."""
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
        for line in (*self.listed.requirements, *self.listed.constraints):
            with suppress(InvalidRequirement):  # It is a local project.
                yield Requirement(line)


def _toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8-sig"))


def _poetry_range(text: str) -> str:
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


def _poetry_lines(table: dict[str, Any]) -> Iterator[str]:
    for name, wishes in table.items():
        for wish in wishes if isinstance(wishes, list) else [wishes]:
            wish = {"version": wish} if isinstance(wish, str) else wish
            if name == "python" or wish.get("optional"):
                continue
            pythons = SpecifierSet(_poetry_range(wish.get("python", ""))).filter(PYTHONS)
            markers = [f"python_version in '{' '.join(pythons)}'", *filter(None, [wish.get("markers")])]
            revision = wish.get("rev") or wish.get("tag") or wish.get("branch") or "HEAD"
            which = (
                f" @ git+{wish['git']}@{revision} "
                if "git" in wish
                else _poetry_range(wish.get("version", ""))
            )
            features = f"[{','.join(wish.get('extras', ()))}]"
            yield wish.get("path") or f"{name}{features}{which}; {' and '.join(f'({m})' for m in markers)}"


def _pyproject(path: Path) -> Groups:
    document = _toml(path)
    project, tools = document.get("project", {}), document.get("tool", {})
    poetry, of_uv = tools.get("poetry", {}), tools.get("uv", {})
    groups = project.get("optional-dependencies", {}) | document.get("dependency-groups", {})
    groups |= {
        name: list(_poetry_lines(g.get("dependencies", {}))) for name, g in poetry.get("group", {}).items()
    }
    groups[""] = project.get("dependencies") or list(_poetry_lines(poetry.get("dependencies", {})))
    own = re.compile(re.sub(r"[-_.]", "[-_.]", project.get("name", "$")) + r"\s*\[(.*?)\]", re.IGNORECASE)

    def lines(group: str, within: tuple[str, ...] = ()) -> Iterator[str]:
        for line in groups.get(group, ()) if group not in within else ():
            if isinstance(line, dict):
                yield from lines(line["include-group"], (*within, group))
            elif itself := own.match(line):
                for feature in itself[1].split(","):
                    yield from lines(feature.strip(), (*within, group))
            else:
                yield str(path.parent / line) if line.startswith(".") else line

    read = {group: RequirementsFile(list(lines(group))) for group in groups}
    read[""].constraints = [
        *of_uv.get("constraint-dependencies", ()),
        *of_uv.get("override-dependencies", ()),
    ]
    return read


def _package_tables(path: Path) -> Groups:
    """Poetry's and PDM's locks cover every group and platform, so they only constrain what the project lists."""
    lines = []
    for package in (package for package in _toml(path).get("package", ()) if "version" in package):
        source = package.get("source", {})
        address, commit = (source.get("url"), source.get("resolved_reference"))
        address, commit = package.get("git", address), package.get("revision", commit)
        which = f" @ git+{address}@{commit} " if commit else f"=={package['version']}"
        markers = package.get("resolution-markers") or [package.get("marker") or package.get("markers")]
        lines += [package["name"] + which + (f"; {m}" if isinstance(m, str) else "") for m in markers]
    return {"": RequirementsFile(constraints=lines)}


def _uv_lock(path: Path) -> Groups:
    if not (manifest := path.with_name("pyproject.toml")).exists():
        return _package_tables(path)
    extras = _toml(manifest).get("project", {}).get("optional-dependencies", {})
    groups = [
        f"--{'extra' if name in extras else 'group'}={name}" for name in for_benchmarks(_pyproject(manifest))
    ]
    return {"": read_uv_lock(path, "--no-emit-project", *groups)}


def _pipfile_lock(path: Path) -> Groups:
    def line(name: str, entry: dict[str, Any]) -> str:
        if "path" in entry:
            return str(path.parent / entry["path"])
        which = f" @ git+{entry['git']}@{entry['ref']} " if "git" in entry else entry["version"]
        return f"{name}{which}" + (f"; {entry['markers']}" if "markers" in entry else "")

    sections = {name: part for name, part in json.loads(path.read_bytes()).items() if name != "_meta"}
    return {
        "" if name == "default" else name: RequirementsFile([line(*item) for item in section.items()])
        for name, section in sections.items()
    }


def _conda_range(text: str) -> str:
    """To conda, one = and a bare version mean any release that starts so. A build's name may follow a version."""
    clauses = re.findall(r"(?:^|,)\s*([<>=!~]*)\s*(\d[\w.]*\w|\d)(\.?\*)?", text.rpartition("|")[2].strip())
    return ",".join(
        f"=={version}.*" if sign in ("", "=") or (star and sign == "==") else f"{sign}{version}"
        for sign, version, star in clauses
    )


def _conda_environment(path: Path) -> Groups:
    """conda also has programs, and on PyPI their names are anybody's. So only what the code imports is installed."""
    code = "\n".join(
        file.read_text("utf-8", "replace") for file in path.parent.rglob("*.py") if file.is_file()
    )
    imported = set(map(canonicalize_name, re.findall(r"(?m)^\s*(?:import|from) +(\w+)", code)))
    listed = RequirementsFile()
    for entry in (yaml.safe_load(path.read_bytes()) or {}).get("dependencies") or ():
        if isinstance(entry, dict):
            (for_pip := path.with_name(".jaxperf-pip.txt")).write_text(
                "\n".join(entry.get("pip") or ()), "utf-8"
            )
            listed.extend(read_requirements(for_pip, path.parent))
        elif named := re.fullmatch(r"(?:.*::)?([A-Za-z][\w.-]*)(.*)", str(entry)):
            is_used = canonicalize_name(named[1]) in imported or is_jax_itself(named[1])
            (listed.requirements if is_used else listed.constraints).append(named[1] + _conda_range(named[2]))
    return {"": listed}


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
    "pylock*.toml": _by_uv,
    "poetry.lock": _package_tables,
    "pdm.lock": _package_tables,
    "Pipfile.lock": _pipfile_lock,
    "pixi.lock": _of_conda_packages,
    "conda-lock.yml": _of_conda_packages,
}
LISTS = {"requirements.txt": _by_uv, "environment.y*ml": _conda_environment, "requirements.in": _by_uv}
MANIFESTS = {"pyproject.toml": _pyproject, "setup.py": _within_text, "setup.cfg": _within_text}
_OTHERS = {
    **dict.fromkeys(("*requirements*.txt", "*requirements*.in", "*constraints*.txt"), _by_uv),
    **dict.fromkeys(("requirements/*.txt", "requirements/*.in"), _by_uv),
    "environment*.y*ml": _conda_environment,
    **dict.fromkeys(("*Dockerfile*", "Containerfile", "Pipfile", "tox.ini"), _within_text),
}
_READERS = {**LOCKS, **LISTS, **MANIFESTS, **_OTHERS}


def is_pin_file(path: str) -> bool:
    return not path.endswith((".md", ".rst")) and any(map(PurePosixPath(path).match, _READERS))


def for_benchmarks(groups: Groups | list[str]) -> list[str]:
    """Return the optional groups that benchmarks are likely to need: their own, or else the tests'."""
    tiers = (
        [name for name in groups if re.fullmatch(tier, name)] for tier in ("bench.*", "tests?|testing", "dev")
    )
    return next(filter(None, tiers), [])


def read_pin_file(clone: Path, path: str) -> list[PinSource]:
    """Return the parts of a file. A file of no known name is taken for a requirements file."""
    reader = next((read for pattern, read in _READERS.items() if PurePosixPath(path).match(pattern)), _by_uv)
    try:
        return [PinSource(path, group, listed) for group, listed in reader(clone / path).items()]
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
