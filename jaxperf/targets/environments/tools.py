"""Lends a measured environment the frameworks that a form needs, such as pytest, without changing it."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from packaging.requirements import Requirement

from jaxperf.errors import NoSolutionError
from jaxperf.files import digest
from jaxperf.records.model import TargetInfo
from jaxperf.targets.environments import build, cache
from jaxperf.targets.versions.resolver import Pins, remembered, resolve

# No tool depends on these, and leaving them out lets all releases share one answer.
_NUMERICAL = ("jax", "jaxlib", "numpy", "scipy", "ml-dtypes", "opt-einsum")


def tools_folder(tools: Sequence[str], python: Path, info: TargetInfo, leases: ExitStack) -> Path | None:
    """A folder for the end of the import path, with what the environment lacks, in versions that fit what it has."""
    missing = [tool for tool in tools if Requirement(tool).name not in info.packages]
    if not missing:
        return None
    limits = [
        f"{name}=={pin}" for name, pin in info.packages.items() if name not in _NUMERICAL and "+" not in pin
    ]

    def ask() -> Pins:
        try:
            return resolve(missing, info.python, constraints=limits)
        except NoSolutionError:
            return resolve(missing, info.python)

    resolved = remembered(["tools", missing, info.python, limits], ask, math.inf)
    pins = {name: pin for name, pin in resolved.items() if name not in info.packages}
    label = f"{', '.join(Requirement(tool).name for tool in missing)} for Python {info.python}"

    def make(folder: Path) -> None:
        build.install(pins, python, label, f"--target={folder}")

    return cache.acquire(digest(["tools", info.python, pins]), label, make, leases)
