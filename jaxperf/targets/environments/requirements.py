"""Works out the packages on top of JAX for a spec: its extras, and the library under test."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxperf.errors import BuildError, DoesNotImportError, JaxperfError, NoSolutionError, UnreachableError
from jaxperf.targets.environments import local_packages
from jaxperf.targets.environments.build import Recipe, layers, overlay
from jaxperf.targets.environments.extras import Needs, alone, choose_extras, import_problem
from jaxperf.targets.environments.installed import distributions_in
from jaxperf.targets.environments.local_packages import Wanted, is_jax_itself
from jaxperf.targets.spec import Library, Spec
from jaxperf.targets.versions import pinning
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.resolver import Pins, requirement_lines, resolve, resolve_near


@dataclass(frozen=True)
class Choice:
    """What goes on top of one side's JAX."""

    pins: Pins
    under_test: Mapping[str, Path | None]
    """The packages whose installed version must be the one that is imported, each with the folder of its source."""
    notes: tuple[str, ...]
    requested: tuple[str, ...]
    """The packages that --with and -r name."""


class _Side:
    def __init__(self, spec: Spec, recipe: Recipe, as_of: date | None, leases: ExitStack) -> None:
        self.spec, self._leases = spec, leases
        self._pins_of: list[tuple[str, Requirement]] = []
        """What a project or a file asks for, and may not get."""
        named: dict[str, Wanted] = {}
        listed: list[Requirement] = []
        constraints: list[Requirement] = []
        for extra in spec.all_extras:
            wanted = local_packages.as_wanted(
                extra.text, leases, recipe.python, may_be_revision=extra.one_side
            )
            if not extra.file or wanted.content:
                # A bare name asks only that the package be there, so a revision's own pin of it holds.
                is_bare = not (wanted.requirement.specifier or wanted.requirement.url)
                if spec.revision and is_bare:
                    listed.append(wanted.requirement)
                else:
                    named[wanted.name] = wanted
                continue
            self._pins_of.append((extra.file, wanted.requirement))
            # A lock made for a GPU lists NVIDIA's libraries too, which are JAX's to choose.
            if not is_jax_itself(wanted.name) and not wanted.name.startswith("nvidia-"):
                (constraints if extra.is_constraint and wanted.name not in recipe.pins else listed).append(
                    wanted.requirement
                )
        # A project names a branch of a fork, and its lock names the commit.
        locked = {canonicalize_name(one.name): one.url for one in constraints if one.url}
        for one in (one for one in listed if one.url):
            one.url = locked.get(canonicalize_name(one.name), one.url)
        constraints = [
            one for one in constraints if one.url in (None, locked.get(canonicalize_name(one.name)))
        ]
        self._named = named
        recipe = replace(recipe, index_variables={**spec.index_variables, **recipe.index_variables})
        held = tuple(requirement_lines(spec.revision.held)) if spec.revision else ()
        listed += map(Requirement, held)
        self._plain = Needs(recipe, (), as_of, tuple(listed), tuple(constraints), overrides=held)
        preferred = {name: pin for name, pin in spec.preferred.items() if name not in recipe.pins}
        self._plain = replace(self._plain, preferred=preferred, imports=spec.imports)

    def _wanted(self, library: Library | None) -> dict[str, Wanted]:
        if not library:
            return self._named
        wanted = local_packages.of_library(library, self._leases, self._plain.recipe.python)
        return self._named | {library.name: wanted}

    def needs(self, library: Library | None) -> Needs:
        wanted, plain = self._wanted(library), self._plain
        dates = [plain.as_of]
        if library:
            dates.append(pinning.as_of(library.date) if library.date else None)
        return replace(
            plain,
            requirements=tuple(one.requirement for one in wanted.values()),
            as_of=max(filter(None, dates)) if all(dates) else None,
            listed=tuple(r for r in plain.listed if canonicalize_name(r.name) not in wanted),
            constraints=tuple(r for r in plain.constraints if canonicalize_name(r.name) not in wanted),
            may_move_dependencies=bool(
                library or plain.listed or any(one.content for one in wanted.values())
            ),
            library=library.name if library else None,
        )

    def choice(self, pins: Pins) -> Choice:
        wanted, final = self._wanted(self.spec.library), self._plain.recipe.pins | pins
        asked = [*self._pins_of, *((name, pin) for name, one in wanted.items() for pin in one.set_aside)]
        if pins and (published := [name for name, one in wanted.items() if not one.content]):
            recipe = self._plain.recipe
            found = distributions_in(*layers(overlay(recipe, pins, self._leases)))
            needs = (
                (name, r)
                for name in published
                if name in found
                for r in found[name].requirements(recipe.python)
            )
            asked += [(name, requirement) for name, requirement in needs if is_jax_itself(requirement.name)]
        notes = []
        for owner, requirement in asked:
            has = final.get(name := canonicalize_name(requirement.name), "://")
            applies = not requirement.marker or requirement.marker.evaluate(
                {"python_version": self._plain.recipe.python}
            )
            if (
                applies
                and name not in wanted
                and "://" not in has
                and not requirement.specifier.contains(has, prereleases=True)
            ):
                notes.append(
                    f"{owner} asks for {name}{requirement.specifier}. That pin is set aside for {name} {has}."
                )
        library = self.spec.library and self.spec.library.name
        under_test = {name: one.folder for name, one in wanted.items() if one.content or name == library}
        listed = (canonicalize_name(requirement.name) for requirement in self._plain.listed)
        requested = (name for name in dict.fromkeys([*self._named, *listed]) if name in final)
        return Choice(pins, under_test, tuple(notes), tuple(requested))

    def with_library(self, library: Library) -> Pins:
        """Its other packages are the anchor's where those fit and import, and otherwise those of its own day."""
        own = self.needs(library)
        choices = [own]
        if self.spec.anchor and self.spec.anchor != library:
            try:
                anchored = self.needs(self.spec.anchor)
                # A revision says itself what it needs, and takes only the anchor's date.
                preferred = {} if self.spec.revision else alone(anchored, anchored.as_of)
                choices.insert(0, replace(own, as_of=anchored.as_of, preferred=preferred))
            except UnreachableError:
                raise
            except BuildError:
                pass  # The anchor's own side will say so.
        problem, failure = "", BuildError
        for needs in choices:
            try:
                pins = alone(needs, needs.as_of)
            except NoSolutionError as error:
                problem = (
                    f"does not install there.{_advice(library, own)}\n{str(error).partition(chr(10))[2]}"
                )
                continue
            if not (cause := import_problem(needs.recipe, pins, [library.name])):
                return pins
            failure = DoesNotImportError
            problem = f"does not import there: {cause.rstrip('.')}.{_advice(library, own)}"
        raise failure(f"{self.spec.label} does not fit jax {own.recipe.pins['jax']}, as it {problem}")


def _advice(library: Library, needs: Needs) -> str:
    """Pairs of the library and JAX that resolve together, each from the other's day."""
    if library.commit or library.source:
        return " If the commit is sound, choose another --jax."
    recipe, name, pairs = needs.recipe, library.name, []
    with suppress(JaxperfError):
        day = pinning.as_of(library.date) if library.date else None
        jax = resolve([f"{name}=={library.version}", "jax", "jaxlib"], recipe.python, as_of=day)["jax"]
        pairs.append((library.version, catalogue().find(jax).version))
    with suppress(JaxperfError):
        day = pinning.as_of(catalogue().find(recipe.pins["jax"]).date)
        others = requirement_lines({other: pin for other, pin in recipe.pins.items() if other != name})
        pins = resolve_near(day, [name, *others], recipe.python, undated=list(recipe.pins))
        pairs.append((pins[name], recipe.pins["jax"]))
    ways = [
        f"{name}=={version} with --jax {jax}"
        for version, jax in pairs
        if (version, jax) != (library.version, recipe.pins["jax"])
    ]
    return f" Try {', or '.join(ways)}." if ways else " No release of JAX from 0.4.8 on was found to fit it."


def choose(
    specs: Sequence[Spec],
    recipes: Sequence[Recipe],
    dates: Sequence[date | None],
    leases: ExitStack,
    by_date: bool,
) -> list[Choice]:
    sides = [_Side(*described, leases) for described in zip(specs, recipes, dates, strict=True)]
    plain = [side for side in sides if not side.spec.library]
    groups = [[side] for side in plain] if by_date or any(spec.revision for spec in specs) else [plain]
    shared = (pins for group in groups for pins in choose_extras([side.needs(None) for side in group]))
    choices = [
        side.choice(side.with_library(side.spec.library) if side.spec.library else next(shared))
        for side in sides
    ]
    note = "Each side has the extras of its own date, as the program fails on one side with shared versions."
    return [replace(choice, notes=(*choice.notes, note)) for choice in choices] if by_date else choices
