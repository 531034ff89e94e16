"""Builds an environment that takes some packages from one of the user's, and the rest from another.

It links to the installed files, so it needs no index, and works for packages that were never published.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from jaxperf.files import digest
from jaxperf.targets.environments import build, cache, local_packages
from jaxperf.targets.environments.installed import Distribution, Inventory, inventory
from jaxperf.targets.spec import Library, Mixture
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.resolver import Pins

# The owner of a file, the folder that it lies in, and its path from there.
_File = tuple[str, Path, Sequence[str]]


def _link(folder: Path, files: Sequence[_File]) -> None:
    """A folder that one package owns is linked whole, with its bytecode. One that packages share is entered."""
    by_name: dict[str, list[_File]] = defaultdict(list)
    for file in files:
        by_name[file[2][0]].append(file)
    for name, inside in by_name.items():
        deeper = [(owner, source / name, parts[1:]) for owner, source, parts in inside if parts[1:]]
        if deeper and ((folder / name).exists() or len({owner for owner, _, _ in inside}) > 1):
            (folder / name).mkdir(exist_ok=True)
            _link(folder / name, deeper)
        elif not (folder / name).exists():
            (folder / name).symlink_to(inside[0][1] / name)


def _unowned(environment: Inventory) -> list[_File]:
    """What lies beside JAX and belongs to no package, such as a .pth file."""
    site = environment.distributions["jax"].root
    owned = {name.split("/")[0] for one in environment.distributions.values() for name in one.files}
    names = {path.name for path in site.iterdir()} - owned - {"__pycache__"}
    return [("", site, [name]) for name in sorted(names)]


def _pins_of(library: Library | None, python: str, leases: ExitStack) -> Pins:
    if not library:
        return {}
    if wheel := local_packages.of_library(library, leases, python).requirement.url:
        return {library.name: wheel}
    pins = {library.name: library.version or ""}
    return pins | {"jaxlib": catalogue().find(pins["jax"]).jaxlib} if "jax" in pins else pins


def mixed(mixture: Mixture, library: Library | None, label: str, leases: ExitStack) -> Path:
    """The Python of an environment with these packages. `library` is installed in place of both sides' version."""
    old, new = inventory(mixture.old.python), inventory(mixture.new.python)
    chosen: dict[str, Distribution] = {
        name: one for name, one in old.distributions.items() if name not in mixture.moved
    }
    pins: Pins = {}
    if old.python != new.python:  # Compiled code and bytecode fit only one Python.
        pins = {name: one.version for name, one in chosen.items() if not one.origin}
    chosen |= {name: one for name, one in new.distributions.items() if name in mixture.moved}
    pins |= _pins_of(library, new.python, leases)
    files = [
        (name, one.root, file.split("/"))
        for name, one in chosen.items()
        if name not in pins
        for file in one.files
    ]

    def make(folder: Path) -> None:
        build.create(folder, new.base_python, label)
        if pins:
            build.install(pins, folder / "bin/python", label)
        _link(build.site_packages(folder), files)
        _link(build.site_packages(folder), _unowned(new if "jax" in mixture.moved else old))

    key = digest([str(mixture), pins])
    return cache.acquire(key, label, make, leases) / "bin/python"
