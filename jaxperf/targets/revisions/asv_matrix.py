"""Reads the environment that a project's own asv.conf.json gives its benchmarks."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import json5
from packaging.requirements import Requirement

from jaxperf.project import PLUGIN
from jaxperf.targets.requirement_files import RequirementsFile
from jaxperf.targets.revisions.conda_files import as_wheels

CONDA_TOOLS = ("conda", "mamba", "rattler")
_SECTIONS = ("req", "env", "env_nobuild")


@lru_cache(maxsize=16)
def own_config(content: bytes) -> dict[str, Any]:
    """It is empty for a file that is jaxperf's, whose environments are the releases of JAX."""
    config = dict(json5.loads(content.decode("utf-8-sig")))
    return {} if PLUGIN in str(config.get("plugins")) else config


def read_matrix(path: Path) -> RequirementsFile:
    config, listed = own_config(path.read_bytes()), RequirementsFile()

    def chosen(name: str, given: object) -> str | None:
        """asv measures every combination, and a side is one environment. None leaves the name out."""
        values = given if isinstance(given, list) else [given]
        value = next((str(one) for one in reversed(values or [""]) if one is not None), None)
        if len(values) > 1:
            listed.notes.append(
                f"{path.name} lists {len(values)} values of {name}. Only the last is measured."
            )
        return value

    matrix = config.get("matrix") or {}
    packages = {name: given for name, given in matrix.items() if name not in _SECTIONS} | matrix.get(
        "req", {}
    )
    uses_conda, of_conda = config.get("environment_type") in CONDA_TOOLS, []
    for name, given in packages.items():
        if (version := chosen(name, given)) is None:
            continue
        if uses_conda and not name.startswith("pip+"):
            of_conda.append(f"{name} {version}")
        else:
            bounds = (
                f"=={version}" if version[:1].isdigit() else f" @ {version}" if "://" in version else version
            )
            listed.requirements.append(str(Requirement(name.removeprefix("pip+") + bounds)))
    if of_conda:
        top = next((above for above in path.parents if (above / ".git").exists()), path.parent)
        listed.extend(as_wheels(of_conda, top))
    for name, given in (matrix.get("env", {}) | matrix.get("env_nobuild", {})).items():
        if (value := chosen(name, given)) is not None:
            listed.variables[name] = value
    if (python := chosen("pythons", config.get("pythons"))) and python[0].isdigit():
        listed.python = f"=={python}.*"
    if rules := [name for name in ("include", "exclude") if config.get(name)]:
        listed.notes.append(f"{path.name} has rules under {' and '.join(rules)}, which are not followed.")
    return listed
