"""Decides which packages make up a JAX installation."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache as once
from pathlib import Path

from packaging.version import Version

from jaxperf.errors import BuildError, JaxperfError, NoSolutionError
from jaxperf.progress import log
from jaxperf.targets.environments import cache
from jaxperf.targets.environments.build import Recipe
from jaxperf.targets.versions import index
from jaxperf.targets.versions.availability import CUDA_VERSIONS, cuda_plugin, is_available, is_offered
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.pinning import as_of
from jaxperf.targets.versions.release import Release
from jaxperf.targets.versions.resolver import DAY, Pins, remembered, requirement_lines, resolve, resolve_near


def release_recipe(release: Release, python: str) -> Recipe:
    """The release as users had it, or bridged if its jaxlib is not to be had."""
    recipe = Recipe(python, release.pins[python] | {"jaxlib": release.jaxlib})
    # Offline, a cached bridge still serves.
    if not release.stand_in or cache.contains(recipe.key) or is_offered({"jaxlib": release.jaxlib}, python):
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

    def ask() -> Pins:
        if is_offered({"jaxlib": jaxlib}, python) is False:
            raise NoSolutionError(
                f"jaxlib {jaxlib} has no wheel for {index.platform()} and Python {python}. "
                "`jaxperf versions` lists those that have."
            )
        return resolve_near(as_of(release.date), wanted, python, preferred=release.pins.get(python))

    return Recipe(python, remembered([wanted, python], ask, math.inf))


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


def nightly_recipe(version: str | None, address: str, python: str) -> Recipe:
    """A nightly of jax with the jaxlib of the same night, or of the last night before it that has one."""
    variables = {"UV_INDEX": address, "UV_INDEX_STRATEGY": "unsafe-best-match"}
    unreleased = [f"--prerelease-package={name}=allow" for name in ("jax", "jaxlib")]

    def resolved(wanted: list[str], max_age: float, *options: str) -> Pins:
        return remembered(
            [wanted, address, python],
            lambda: resolve(wanted, python, options=[*unreleased, *options], variables=variables),
            max_age,
        )

    if not version:
        version = resolved(["jax"], 0, "--no-deps")["jax"]
        if not Version(version).is_prerelease:
            raise BuildError(
                f"The nightly index has nothing newer than the release {version} for Python {python}. "
                "Check --nightly-index, or name a build as nightly:VERSION."
            )
    night = Version(version).public
    try:
        pins = resolved([f"jax=={version}", f"jaxlib=={night}"], math.inf)
    except NoSolutionError:
        pins = resolved([f"jax=={version}", f"jaxlib<={night}"], DAY)
        _say_other_jaxlib(version, pins["jaxlib"])
    return Recipe(python, pins, index_variables=variables)


@once
def _say_other_jaxlib(jax: str, jaxlib: str) -> None:
    log.warning(
        f"The nightly {jax} has no jaxlib of its own here. It runs on {jaxlib}, so later changes in XLA go unseen."
    )


def _cuda_pins(recipe: Recipe, release: Release | None) -> Pins:
    jaxlib = recipe.pins["jaxlib"]
    # jax's extra asks for the versions that it was released with, and in 0.4.35 for the wrong ones.
    offered = (
        cuda
        for cuda in CUDA_VERSIONS
        if is_offered({"jaxlib": jaxlib} | cuda_plugin(jaxlib, cuda), recipe.python)
    )
    cuda = CUDA_VERSIONS[0] if "://" in jaxlib else next(offered, CUDA_VERSIONS[0])
    plugin = {} if "://" in jaxlib else cuda_plugin(jaxlib, cuda)
    matching = [line.replace("-plugin", "-plugin[with-cuda]") for line in requirement_lines(plugin)]
    wanted = [f"jax[cuda{cuda}]", *matching, *requirement_lines(recipe.pins)]

    def ask() -> Pins:
        return resolve_near(
            as_of(release.date) if release else None,
            wanted,
            recipe.python,
            undated=[*recipe.pins, *plugin],
            overrides=[*matching, *requirement_lines({"jaxlib": jaxlib})],
            variables=recipe.index_variables,
        )

    return remembered([wanted, recipe.python], ask, math.inf)


def _has_cuda(release: Release) -> bool:
    """A plugin can have wheels here while NVIDIA's libraries for it have none."""
    with suppress(NoSolutionError):
        return is_available(release, "gpu") and bool(
            _cuda_pins(release_recipe(release, release.pythons[0]), release)
        )
    return False


def require(release: Release, device: str, python: str | None = None) -> None:
    """Raises an error that names a release which works on this device, unless this one has wheels here."""
    catalogue().require(release, device, python, _has_cuda if device == "gpu" else None)


def with_cuda(recipe: Recipe, release: Release | None) -> Recipe:
    """The recipe plus the CUDA plugin that matches its jaxlib, and NVIDIA's libraries of that day."""
    try:
        pins = _cuda_pins(recipe, release)
    except NoSolutionError:
        if not release:
            raise
        nearest = [other.version for other in catalogue().nearest(Version(release.version), _has_cuda)]
        advice = (
            f"nearest that has: {' and '.join(nearest)}" if nearest else "measure your own as python:PATH"
        )
        raise NoSolutionError(
            f"jax {release.version} with jaxlib {recipe.pins['jaxlib']} has no CUDA wheels for "
            f"{index.platform()}; {advice}."
        ) from None
    if not any("cuda" in name and name.startswith("jax") for name in pins):
        raise BuildError("This jax has no CUDA plugin for this platform. Measure your own as python:PATH.")
    return replace(recipe, pins=pins)


def is_bridged(release: Release) -> bool:
    """Whether the release runs on a stand-in jaxlib, given the user's index."""
    return bool(release.stand_in) and release_recipe(release, release.pythons[0]).bridged
