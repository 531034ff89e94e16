"""Chooses versions of the user's extra packages, around JAX's pins, which never move."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxperf import processes
from jaxperf.environments.build import Recipe, overlay
from jaxperf.errors import BuildError, NoSolutionError
from jaxperf.versions.resolver import Pins, remembered, requirement_lines, resolve

_IMPORT_ALL = """
import importlib, importlib.metadata, sys
for name in sys.argv[1:]:
    for file in importlib.metadata.files(name):
        if file.parts[1:] == ("__init__.py",) and file.parts[0] not in ("test", "tests", "docs", "examples"):
            importlib.import_module(file.parts[0])
"""


@dataclass(frozen=True)
class Wish:
    """What one side wants on top of its JAX."""

    recipe: Recipe
    requirements: tuple[Requirement, ...]
    as_of: date | None

    @property
    def names(self) -> list[str]:
        return [canonicalize_name(requirement.name) for requirement in self.requirements]


def _resolve(wish: Wish, as_of: date | None, held: Pins) -> Pins | None:
    recipe = wish.recipe
    lines = [*map(str, wish.requirements), *requirement_lines(held | recipe.pins)]

    def ask() -> Pins | None:
        try:
            undated = [*held, *recipe.pins]
            return resolve(
                lines, recipe.python, as_of=as_of, undated=undated, variables=recipe.index_variables
            )
        except NoSolutionError:
            return None

    question = [lines, recipe.python, str(as_of)]
    pins = remembered(question, ask, math.inf) if as_of else remembered(question, ask)
    return pins and {name: pin for name, pin in pins.items() if name not in recipe.pins}


def _alone(wish: Wish, as_of: date | None) -> Pins:
    """As of the date, or failing that as of today: the user may have asked for something newer."""
    for cut_off in dict.fromkeys([as_of, None]):
        if (pins := _resolve(wish, cut_off, {})) is not None:
            return pins
    try:
        return resolve(
            [*map(str, wish.requirements), *requirement_lines(wish.recipe.pins)], wish.recipe.python
        )
    except NoSolutionError as error:
        raise BuildError(
            f"No version of {', '.join(wish.names)} fits jax {wish.recipe.pins['jax']}, whose own packages are "
            f"never moved. Check the name, loosen the requirement or choose another release.\n{error}"
        ) from None


def _imports(wish: Wish, pins: Pins) -> bool:
    """Libraries seldom declare which later JAX breaks them, so only an import shows whether one fits."""

    def attempt() -> bool:
        with ExitStack() as leases:
            python = overlay(wish.recipe, pins, leases) / "bin/python"
            return processes.run([python, "-I", "-B", "-c", _IMPORT_ALL, *wish.names]).returncode == 0

    return remembered(["imports", wish.recipe.key, pins, wish.names], attempt, math.inf)


def _shared_choices(wishes: Sequence[Wish]) -> Iterator[list[Pins | None]]:
    by_age = sorted(wishes, key=lambda wish: wish.as_of or date.max)
    oldest, newest = by_age[0], by_age[-1]
    # What one side asks for in its own way is the point of the comparison, and is not held.
    common = set.intersection(*(set(wish.requirements) for wish in wishes))
    own = {canonicalize_name(r.name) for wish in wishes for r in wish.requirements if r not in common}
    for leader, as_of in ((oldest, newest.as_of), (oldest, oldest.as_of), (newest, newest.as_of)):
        leading = _alone(leader, as_of)
        choice = []
        for wish in wishes:
            needed = _alone(wish, wish.as_of).keys()
            held = {name: pin for name, pin in leading.items() if name not in own and name in needed}
            choice.append(
                leading if wish is leader else _resolve(wish, as_of, held) or _resolve(wish, None, held)
            )
        yield choice


def choose_extras(wishes: Sequence[Wish]) -> list[Pins]:
    """One version of each package on all sides where one fits, and otherwise each side's own date's."""
    if len(wishes) > 1 and all(wish.requirements for wish in wishes):
        for choice in _shared_choices(wishes):
            if all(
                pins is not None and _imports(wish, pins) for wish, pins in zip(wishes, choice, strict=True)
            ):
                return [pins or {} for pins in choice]
    return [_alone(wish, wish.as_of) if wish.requirements else {} for wish in wishes]
