"""Decides which packages make up a JAX installation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxperf.environments import cache
from jaxperf.environments.build import Recipe
from jaxperf.errors import BuildError, JaxperfError, NoSolutionError
from jaxperf.versions.pinning import as_of
from jaxperf.versions.release import Release
from jaxperf.versions.resolver import remembered, requirement_lines, resolve

_FIRST_CUDA_PLUGIN = Version("0.4.22")


def _true_jaxlib_is_offered(release: Release, python: str) -> bool:
    def ask() -> bool:
        try:
            return bool(resolve([f"jaxlib=={release.jaxlib}"], python, options=["--no-deps"]))
        except NoSolutionError:
            return False

    try:
        return remembered(["jaxlib", release.jaxlib, python], ask, max_age=math.inf)
    except BuildError:
        return False  # Offline, a cached bridge still serves.


def release_recipe(release: Release, python: str) -> Recipe:
    """The release as users had it, or bridged if its jaxlib is not to be had."""
    recipe = Recipe(python, release.pins[python] | {"jaxlib": release.jaxlib})
    if not release.stand_in or cache.contains(recipe.key) or _true_jaxlib_is_offered(release, python):
        return recipe
    return Recipe(python, release.pins[python], bridged=True)


def pair_recipe(release: Release, jaxlib: str, python: str) -> Recipe:
    """A release on a jaxlib of the user's choice."""
    if jaxlib == release.stand_in:
        return Recipe(python, release.pins[python], bridged=True)
    if Version(jaxlib) > Version(release.version):
        raise JaxperfError(
            f"jax {release.version} refuses the newer jaxlib {jaxlib}. Choose an older jaxlib."
        )
    wanted = [f"jax=={release.version}", f"jaxlib=={jaxlib}"]
    pins = remembered([wanted, python], lambda: resolve(wanted, python, as_of=as_of(release.date)), math.inf)
    return Recipe(python, pins)


def wheels_recipe(wheels: dict[str, Path], nearest: Release, python: str) -> Recipe:
    """Local wheels, with the other packages of the nearest release where those fit."""
    wanted = [f"{name} @ {path.as_uri()}" for name, path in wheels.items()]
    kept = {name: pin for name, pin in nearest.pins.get(python, {}).items() if name not in wheels}

    def ask() -> dict[str, str]:
        try:
            return resolve([*wanted, *requirement_lines(kept)], python)
        except NoSolutionError:
            return resolve([*wanted, "jax", "jaxlib"], python)

    return Recipe(python, remembered([wanted, python], ask, math.inf))


def nightly_recipe(version: str | None, index: str, python: str) -> Recipe:
    variables = {"UV_INDEX": index, "UV_INDEX_STRATEGY": "unsafe-best-match"}

    unreleased = [f"--prerelease-package={name}=allow" for name in ("jax", "jaxlib")]

    def newest() -> str:
        return resolve(["jax"], python, options=["--no-deps", *unreleased], variables=variables)["jax"]

    if not version:
        version = remembered(["nightly", index, python], newest, max_age=0)
        if not Version(version).is_prerelease:
            raise BuildError(
                f"The nightly index has nothing newer than the release {version} for Python {python}. "
                "Check --nightly-index, or name a build as nightly:VERSION."
            )
    wanted = [f"jax=={version}", "jaxlib"]
    pins = remembered(
        [wanted, index, python],
        lambda: resolve(wanted, python, options=unreleased, variables=variables),
        math.inf,
    )
    return Recipe(python, pins, index_variables=variables)


def with_cuda(recipe: Recipe, release: Release | None) -> Recipe:
    """The recipe plus the CUDA plugin that matches its jaxlib, and NVIDIA's libraries of that day."""
    if release and Version(release.version) < _FIRST_CUDA_PLUGIN:
        raise JaxperfError(
            f"jax {release.version} has no CUDA plugin on the index. Use {_FIRST_CUDA_PLUGIN} or later with "
            "--device gpu, or measure an installation of your own as python:PATH."
        )
    wanted: Sequence[str] = ["jax[cuda12]", *requirement_lines(recipe.pins)]

    def ask() -> dict[str, str]:
        return resolve(
            wanted,
            recipe.python,
            as_of=as_of(release.date) if release else None,
            undated=list(recipe.pins),
            variables=recipe.index_variables,
        )

    pins = remembered([wanted, recipe.python], ask, math.inf)
    if not any("cuda" in name and name.startswith("jax") for name in pins):
        raise BuildError("This jax has no CUDA 12 plugin for this platform. Measure your own as python:PATH.")
    return replace(recipe, pins=pins)


def is_bridged(release: Release) -> bool:
    """Whether the release runs on a stand-in jaxlib, given the user's index."""
    return bool(release.stand_in) and release_recipe(release, release.pythons[0]).bridged
