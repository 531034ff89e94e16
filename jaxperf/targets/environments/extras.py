"""Chooses versions of the packages on top of JAX.

jax and jaxlib never move. Their dependencies move only for a library under test, a project or a requirements file.
"""

import math
import os
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxperf import processes
from jaxperf.errors import BuildError, NoSolutionError
from jaxperf.targets.environments.build import Recipe, overlay
from jaxperf.targets.environments.local_packages import is_jax_itself
from jaxperf.targets.environments.variables import able_to_load
from jaxperf.targets.versions.resolver import DAY, Pins, remembered, requirement_lines, resolve

_STARTED = time.time()
_GIT_WITHOUT_A_COMMIT = re.compile(r"\bgit\+(?!\S*@[0-9a-f]{40})")
_IMPORT_ALL = """
import importlib, importlib.metadata, importlib.util, sys
for name in sys.argv[2:]:
    files = importlib.metadata.files(name)
    packages = [file.parts[0] for file in files if file.parts[1:] == ("__init__.py",)]
    for package in [p for p in packages if p.lower() == name.replace("-", "_")] or packages:
        if package not in ("test", "tests", "docs", "examples", "benchmarks"):
            importlib.import_module(package)
for module in sys.argv[1].split():
    parent, _, last = module.partition(".")
    if parent in sys.modules and not hasattr(sys.modules[parent], last) and hasattr(sys.modules[parent], "__path__"):
        if importlib.util.find_spec(module):
            importlib.import_module(module)
"""


@dataclass(frozen=True)
class Needs:
    """What one side wants on top of its JAX."""

    recipe: Recipe
    requirements: tuple[Requirement, ...]
    as_of: date | None
    listed: tuple[Requirement, ...] = ()
    """From requirements files. Their pins of JAX's dependencies give way if this JAX cannot run on them."""
    constraints: tuple[Requirement, ...] = ()
    may_move_dependencies: bool = False
    library: str | None = None
    preferred: Pins = field(default_factory=dict)
    overrides: tuple[str, ...] = ()
    """Versions that hold whatever any package asks for."""
    imports: tuple[str, ...] = ()
    """As in a `Spec`."""

    @property
    def names(self) -> list[str]:
        return [canonicalize_name(requirement.name) for requirement in self.requirements]

    @property
    def is_empty(self) -> bool:
        return not (self.requirements or self.listed)

    def lines(self, fixed: Pins) -> list[str]:
        pins = {name: pin for name, pin in fixed.items() if name != self.library}
        return [*map(str, (*self.requirements, *self.listed)), *requirement_lines(pins)]


def _beyond(recipe: Recipe, pins: Pins) -> Pins:
    return {name: pin for name, pin in pins.items() if recipe.pins.get(name) != pin}


def _resolve(needs: Needs, as_of: date | None, fixed: Pins) -> Pins | None:
    """The packages that the recipe lacks or has in another version, or None if nothing fits."""
    recipe, lines, constraints = needs.recipe, needs.lines(fixed), list(map(str, needs.constraints))
    exact = (r for r in (*needs.requirements, *needs.listed) if any(s.operator == "==" for s in r.specifier))
    undated = sorted(
        {*fixed, *needs.preferred, *(canonicalize_name(requirement.name) for requirement in exact)}
    )
    preferred = recipe.pins | needs.preferred

    def ask() -> Pins | None:
        # The members of a workspace belong together, whatever versions a clone without their tags gives them.
        members = [str(one) for one in needs.requirements if (one.url or "").startswith("file://")]
        return attempt(needs.overrides) or (attempt([*needs.overrides, *members]) if members[1:] else None)

    def attempt(overrides: Sequence[str]) -> Pins | None:
        try:
            return resolve(
                lines,
                recipe.python,
                as_of=as_of,
                undated=undated,
                preferred=preferred,
                constraints=constraints,
                overrides=overrides,
                variables=recipe.index_variables,
            )
        except NoSolutionError:
            return None

    question = [
        lines,
        constraints,
        needs.overrides,
        preferred,
        recipe.python,
        str(as_of),
        dict(recipe.index_variables),
    ]
    max_age = math.inf if as_of else DAY
    if any(map(_GIT_WITHOUT_A_COMMIT.search, [*lines, *constraints])):
        # No date holds a branch still. Each command looks it up anew, and then keeps that answer.
        max_age = time.time() - _STARTED
    pins = remembered(question, ask, max_age)
    return pins and _beyond(recipe, pins)


def import_problem(recipe: Recipe, pins: Pins, names: Sequence[str], imports: Sequence[str] = ()) -> str:
    """Why these packages do not import, or JAX if its own have moved. Few declare which later JAX breaks them."""
    names = ["jax"] * bool(pins.keys() & recipe.pins.keys()) + list(names)
    # A package may load a part of itself only when that is asked for, as Flax does with nnx.
    parts = " ".join(
        sorted({".".join(one.split(".")[:2]) for one in imports if "." in one and one[:4] != "jax."})
    )

    def attempt() -> str:
        with ExitStack() as leases:
            python = overlay(recipe, pins, leases) / "bin/python"
            done = processes.run(
                [python, "-I", "-B", "-c", _IMPORT_ALL, parts, *names],
                able_to_load(recipe.pins["jaxlib"], os.environ),
            )
        if done.returncode == -signal.SIGKILL:  # That says nothing of the packages, so it is not remembered.
            raise BuildError(
                f"The process that imports {', '.join(names)} was killed, perhaps for lack of memory. "
                "Free some memory, and run the command again."
            )
        return (done.stderr.strip().rpartition("\n")[2][:300] or "it crashed") if done.returncode else ""

    return remembered(["import problem", recipe.key, pins, list(names), parts], attempt, math.inf)


def _dated(needs: Needs, as_of: date | None, fixed: Pins) -> Pins | None:
    """As of the date, or failing that as of today: the user may have asked for something newer."""
    found = (_resolve(needs, cut_off, fixed) for cut_off in dict.fromkeys([as_of, None]))
    return next((pins for pins in found if pins is not None), None)


def _pins_jax(needs: Needs) -> bool:
    """Whether the requirements allow exactly one JAX. Such a pin is a habit, where a bound is a warning."""
    lines = [*needs.lines({}), "jax"]

    def ask() -> bool:
        found: list[str] = []
        with suppress(NoSolutionError):
            for _ in range(2):
                others = [f"jax!={version}" for version in found]
                found.append(
                    resolve([*lines, *others], needs.recipe.python, variables=needs.recipe.index_variables)[
                        "jax"
                    ]
                )
        return len(found) == 1

    return remembered(["pins jax", lines, needs.recipe.python], ask)


def alone(needs: Needs, as_of: date | None) -> Pins:
    recipe = needs.recipe
    if (pins := _dated(needs, as_of, recipe.pins)) is not None:
        return pins
    core = {name: pin for name, pin in recipe.pins.items() if is_jax_itself(name)}
    if needs.may_move_dependencies:
        moved = _dated(needs, as_of, core)
        if moved is not None and not import_problem(recipe, moved, []):
            return moved
        listed, constraints = (
            tuple(r for r in group if canonicalize_name(r.name) not in recipe.pins)
            for group in (needs.listed, needs.constraints)
        )
        needs = replace(needs, listed=listed, constraints=constraints)
        if (pins := _dated(needs, as_of, recipe.pins)) is not None:
            return pins
    if not needs.library and not needs.overrides and _pins_jax(needs):
        return alone(
            replace(needs, overrides=tuple(requirement_lines(core)), may_move_dependencies=True), as_of
        )
    try:
        constraints_text = list(map(str, needs.constraints))
        pins = resolve(
            needs.lines(recipe.pins),
            recipe.python,
            constraints=constraints_text,
            variables=recipe.index_variables,
        )
        return _beyond(recipe, pins)
    except NoSolutionError as error:
        raise NoSolutionError(
            f"No version of {', '.join(needs.names) or 'the listed packages'} fits jax {recipe.pins['jax']}, whose own "
            "packages stay as they are. Check the name, loosen the requirement, or choose another release or "
            f"--python.\n{error}"
        ) from None


def _shared_choices(sides: Sequence[Needs]) -> Iterator[list[Pins | None]]:
    by_age = sorted(sides, key=lambda needs: needs.as_of or date.max)
    oldest, newest = by_age[0], by_age[-1]
    # What one side asks for in its own way is the point of the comparison, and is not held.
    common = set.intersection(*(set(needs.requirements) for needs in sides))
    own = {canonicalize_name(r.name) for needs in sides for r in needs.requirements if r not in common}
    for leader, as_of in ((oldest, newest.as_of), (oldest, oldest.as_of), (newest, newest.as_of)):
        leading = alone(leader, as_of)
        choice = []
        for needs in sides:
            separate = alone(needs, needs.as_of)
            held = {name: pin for name, pin in leading.items() if name not in own and name in separate}
            fixed = needs.recipe.pins | {
                name: pin for name, pin in separate.items() if name in needs.recipe.pins
            }
            choice.append(leading if needs is leader else _dated(needs, as_of, held | fixed))
        yield choice


def _other_choices(needs: Needs, first: Pins) -> Iterator[Pins | None]:
    """Keep the preferred versions of the packages that import, and failing that, of none."""
    sound = (name for name in needs.names if not import_problem(needs.recipe, first, [name], needs.imports))
    kept = {name: needs.preferred[name] for name in sound if name in needs.preferred}
    for preferred in [kept, {}] if kept else [{}]:
        for as_of in (needs.as_of, None):
            yield _resolve(replace(needs, preferred=preferred), as_of, needs.recipe.pins)


def _that_import(needs: Needs) -> Pins:
    """Try the preferred versions, then those of the release's day, and then today's."""
    first = alone(needs, needs.as_of)
    choices = (pins for pins in chain([first], _other_choices(needs, first)) if pins is not None)
    working = (pins for pins in choices if not import_problem(needs.recipe, pins, needs.names, needs.imports))
    return next(working, first) if needs.imports and needs.names else first


def choose_extras(sides: Sequence[Needs]) -> list[Pins]:
    """One version of each package on all sides where one fits, and otherwise each side's own date's."""
    if len(sides) > 1 and not any(needs.is_empty for needs in sides):
        for choice in _shared_choices(sides):
            pairs = zip(sides, choice, strict=True)
            if all(
                pins is not None and not import_problem(needs.recipe, pins, needs.names, needs.imports)
                for needs, pins in pairs
            ):
                return [pins or {} for pins in choice]
    return [{} if needs.is_empty else _that_import(needs) for needs in sides]
