"""Reads conda's names and versions as those of wheels."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml
from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_name

from jaxperf.probe.distributions import DISTRIBUTIONS
from jaxperf.targets.environments.local_packages import is_jax_itself
from jaxperf.targets.requirement_files import RequirementsFile, read_requirements

_WHEEL_NAMES = {"pytorch": "torch", "matplotlib-base": "matplotlib", "opencv": "opencv-python"}


def _range(text: str) -> str:
    """To conda, one = and a bare version mean any release that starts so. A build's name may follow a version."""
    clauses = []
    found = re.findall(r"(?:^|,)\s*([<>=!~]*)\s*(\d[\w.]*\w|\d)(\.?\*)?", text.rpartition("|")[2].strip())
    for sign, version, star in found:
        is_prefix = sign in ("", "=") or (star and sign == "==")
        with suppress(InvalidSpecifier):  # No wheel has a version such as 2024b.
            clauses.append(str(Specifier(f"=={version}.*" if is_prefix else sign + version)))
    return ",".join(clauses)


def as_wheels(entries: Iterable[str], code_folder: Path) -> RequirementsFile:
    """conda also has programs, and on PyPI their names are anybody's. So only what the code imports is installed."""
    files = (file for file in code_folder.rglob("*.py") if file.is_file())
    code = "\n".join(file.read_text("utf-8", "replace") for file in files)
    modules = re.findall(r"(?m)^\s*(?:import|from) +(\w+)", code)
    imported = {canonicalize_name(name) for one in modules for name in (one, DISTRIBUTIONS.get(one, one))}
    listed = RequirementsFile()
    for named in filter(None, (re.fullmatch(r"(?:.*::)?([A-Za-z][\w.-]*)(.*)", entry) for entry in entries)):
        name, bounds = canonicalize_name(_WHEEL_NAMES.get(named[1], named[1])), _range(named[2])
        if name == "python":
            listed.python = ",".join(re.sub(r"^(==\d+\.\d+)\..*", r"\1.*", one) for one in bounds.split(","))
        elif name in imported or is_jax_itself(name):
            listed.requirements.append(name + bounds)
        else:
            listed.constraints.append(name + bounds)
    return listed


def read_environment(path: Path) -> RequirementsFile:
    entries = (yaml.safe_load(path.read_bytes()) or {}).get("dependencies") or ()
    listed = as_wheels((str(entry) for entry in entries if not isinstance(entry, dict)), path.parent)
    for entry in (entry for entry in entries if isinstance(entry, dict)):
        for_pip = path.with_name(".jaxperf-pip.txt")
        for_pip.write_text("\n".join(entry.get("pip") or ()), "utf-8")
        listed.extend(read_requirements(for_pip, path.parent))
    return listed
