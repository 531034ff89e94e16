"""Turns specs into targets that are ready to run."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxperf import processes
from jaxperf.environments import cache, recipes
from jaxperf.environments.build import Recipe, environment, overlay, site_packages
from jaxperf.environments.extras import Wish, choose_extras
from jaxperf.environments.local_packages import as_requirement, cached_wheel
from jaxperf.environments.pythons import choose_python, installed_python
from jaxperf.environments.variables import merged, process_variables
from jaxperf.errors import JaxperfError
from jaxperf.files import digest
from jaxperf.probe.identity import EXPECTED
from jaxperf.records.model import TargetInfo
from jaxperf.redact import public, public_settings
from jaxperf.versions.catalogue import catalogue
from jaxperf.versions.commits import Commit
from jaxperf.versions.pinning import as_of
from jaxperf.versions.resolver import Pins
from jaxperf.versions.specs import Spec

_LIST_PACKAGES = (
    "import importlib.metadata as m, json, sys; print(json.dumps(['%d.%d' % sys.version_info[:2],"
    "{d.name: d.version for d in reversed(list(m.distributions())) if d.name}]))"
)


@dataclass(frozen=True)
class Settings:
    """What holds for every side."""

    device: str = "cpu"
    size: str = "default"
    extras: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    info: TargetInfo
    python: Path
    variables: dict[str, str]


def _fitting_pythons(spec: Spec) -> list[str]:
    release = spec.release or catalogue().releases[-1]
    if spec.jaxlib:
        owners = [other for other in catalogue().releases if other.jaxlib == spec.jaxlib]
        return [
            python for python in release.pythons if not owners or python in owners[0].pins
        ] or release.pythons
    tags = {path.name.split("-")[-2] for path in spec.wheels.values()}
    return [f"3.{tag[3:]}" for tag in tags if tag.startswith("cp3")][:1] or release.pythons


def _choose_pythons(specs: Sequence[Spec], others: Sequence[str]) -> list[str]:
    """One Python for all where one fits and can be had; otherwise each side's own."""
    fitting = [_fitting_pythons(spec) for spec in specs]
    common = [python for python in fitting[0] if all(python in pythons for pythons in fitting)]
    common.sort(key=lambda python: python not in others)
    if shared := next(filter(installed_python, common), None):
        return [shared] * len(specs)
    if common:
        return [choose_python(common, " with ".join(f"jax {spec.label}" for spec in specs))] * len(specs)
    return [choose_python(pythons, f"jax {spec.label}") for spec, pythons in zip(specs, fitting, strict=True)]


def _recipe(spec: Spec, python: str, device: str, leases: ExitStack) -> Recipe:
    if not spec.release:
        recipe = recipes.nightly_recipe(spec.nightly_version, spec.nightly_index or "", python)
    elif spec.wheels:
        wheels = {name: cached_wheel(path, leases) for name, path in spec.wheels.items()}
        recipe = recipes.wheels_recipe(wheels, spec.release, python)
    elif spec.jaxlib:
        recipe = recipes.pair_recipe(spec.release, spec.jaxlib, python)
    else:
        recipe = recipes.release_recipe(spec.release, python)
    recipe = replace(recipe, pins={**recipe.pins, **spec.repinned})
    return recipes.with_cuda(recipe, None if spec.wheels else spec.release) if device == "gpu" else recipe


def _commit_folder(commit: Commit, python: Path, version: str, leases: ExitStack) -> Path:
    def build(folder: Path) -> None:
        commit.extract_jax(folder)
        processes.run([python, "-I", "-m", "compileall", "-q", folder])

    return cache.acquire(digest([commit.hash, version]), f"jax at commit {commit.short}", build, leases)


def _shown(pin: str) -> str:
    """A version for the record. A local wheel's is marked with its content, and an address is never kept."""
    if "://" not in pin:
        return pin
    return f"{pin.rpartition('/')[2].split('-')[1] if pin.endswith('.whl') else '0'}+{digest(pin)[:7]}"


def _target(
    spec: Spec, settings: Settings, python: Path, info: TargetInfo, expected: Pins, leases: ExitStack
) -> Target:
    chosen = merged(settings.variables, spec.variables)
    folder = None
    if spec.commit:
        folder = _commit_folder(spec.commit, python, info.python, leases)
        info = replace(
            info, jax=f"{spec.commit.version_field('_version', '__version__')}.dev+{spec.commit.short}"
        )
        expected = {"jaxlib": info.jaxlib, "folder": os.path.realpath(folder / "jax")}
    plain = spec.is_release and not chosen and not spec.extras
    info = replace(
        info,
        device=settings.device,
        release=info.jax if plain else None,
        date=spec.release.date if spec.release and spec.is_release else None,
        commit=spec.commit.hash if spec.commit else None,
        variables=public_settings(chosen),
        extras=tuple(public(extra) for extra in (*settings.extras, *spec.extras)),
    )
    variables = process_variables(python, settings.device, settings.size, chosen, folder)
    variables[EXPECTED] = json.dumps(expected | {"device": settings.device})
    variables["JAXPERF_SCRATCH"] = leases.enter_context(
        tempfile.TemporaryDirectory(prefix="jaxperf-", ignore_cleanup_errors=True)
    )
    return Target(info, python, variables)


def _existing(spec: Spec, python: Path, settings: Settings, leases: ExitStack) -> Target:
    if spec.extras:
        raise JaxperfError(
            f"jaxperf never changes {spec.label}. Install {', '.join(spec.extras)} there yourself."
        )
    listed = processes.run([python, "-E", "-B", "-c", _LIST_PACKAGES], cwd=python.parent)
    try:
        version, found = json.loads(listed.stdout.splitlines()[-1])
    except (ValueError, IndexError):
        raise JaxperfError(
            f"{python} does not run as Python 3.11 or later. Give another interpreter."
        ) from None
    packages: Pins = {canonicalize_name(name): pin for name, pin in found.items()}
    if Version(version) < Version("3.11") or not {"jax", "jaxlib"} <= packages.keys():
        raise JaxperfError(
            f"{python} must be Python 3.11 or later, with jax and jaxlib installed. Give one that is."
        )
    info = TargetInfo(public(spec.label), packages["jax"], packages["jaxlib"], version, packages=packages)
    # An environment of ours, named by its path, is still bridged.
    bridged = any(python.parents[1].glob("lib/python*/site-packages/jaxperf-bridge.pth"))
    return _target(spec, replace(settings, extras=()), python, replace(info, bridged=bridged), {}, leases)


def _built(spec: Spec, recipe: Recipe, extras: Pins, settings: Settings, leases: ExitStack) -> Target:
    base = environment(recipe, leases)
    python = (overlay(recipe, extras, leases) if extras else base) / "bin/python"
    packages = {name: _shown(pin) for name, pin in sorted((recipe.pins | extras).items())}
    info = TargetInfo(
        public(spec.label),
        packages["jax"],
        packages["jaxlib"],
        recipe.python,
        recipe.bridged,
        packages=packages,
    )
    expected = {"folder": os.path.realpath(site_packages(base) / "jax")}
    if spec.release and not spec.wheels:
        expected = {"jax": info.jax, "jaxlib": info.jaxlib} | expected
    return _target(spec, settings, python, info, expected, leases)


def prepare(specs: Sequence[Spec], settings: Settings, leases: ExitStack) -> list[Target]:
    """Targets as alike as they can be: one Python and one version of each extra, where that fits."""
    targets = {i: _existing(s, s.interpreter, settings, leases) for i, s in enumerate(specs) if s.interpreter}
    managed = {index: spec for index, spec in enumerate(specs) if index not in targets}
    if managed:
        pythons = _choose_pythons(list(managed.values()), [target.info.python for target in targets.values()])
        shared = [as_requirement(text, leases) for text in settings.extras]
        wishes = []
        for spec, python in zip(managed.values(), pythons, strict=True):
            own = [as_requirement(text, leases, may_be_revision=True) for text in spec.extras]
            wanted = {canonicalize_name(requirement.name): requirement for requirement in (*shared, *own)}
            day = as_of(spec.release.date) if spec.release else None
            wishes.append(Wish(_recipe(spec, python, settings.device, leases), tuple(wanted.values()), day))
        for (index, spec), wish, extras in zip(managed.items(), wishes, choose_extras(wishes), strict=True):
            targets[index] = _built(spec, wish.recipe, extras, settings, leases)
    return [targets[index] for index in range(len(specs))]
