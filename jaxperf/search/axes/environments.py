"""The packages that differ between two of the user's environments.

Each point takes one more package from the new environment, in an order that keeps every declared requirement met.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxperf.errors import JaxperfError
from jaxperf.records.model import AxisInfo
from jaxperf.search.axes.axis import Axis
from jaxperf.search.axes.library_releases import LibraryReleases
from jaxperf.search.bisection import Finding, lacks, shows
from jaxperf.search.culprit import Culprit, cause_in
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.environments.installed import Inventory, inventory
from jaxperf.targets.environments.local_packages import is_jax_itself
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Installed, Mixture, Spec
from jaxperf.targets.versions import libraries
from jaxperf.targets.versions.catalogue import catalogue

Group = frozenset[str]


def _unmet(needing: Inventory, other: Inventory, name: str) -> set[str]:
    """The packages that this one needs in one environment, and that the other lacks in a fitting version."""
    if name not in needing.distributions:
        return set()
    wanted = {
        canonicalize_name(r.name): r.specifier
        for r in needing.distributions[name].requirements(needing.python)
    }
    has = other.distributions
    return {
        n for n, fits in wanted.items() if n not in has or not fits.contains(has[n].version, prereleases=True)
    }


def must_come_along(old: Inventory, new: Inventory) -> dict[str, Group]:
    """For each package that differs: all that must be new when it is, itself included."""
    contents = [{name: one.content for name, one in side.distributions.items()} for side in (old, new)]
    names = {name for name in contents[0] | contents[1] if contents[0].get(name) != contents[1].get(name)}
    needs = {name: {name} | (_unmet(new, old, name) & names) for name in names}
    for name in names:
        for ruled_out in _unmet(old, new, name) & names:
            needs[ruled_out].add(name)
        if is_jax_itself(name):
            needs[name] |= set(filter(is_jax_itself, names))
    for through in names:
        for name in (name for name in names if through in needs[name]):
            needs[name] |= needs[through]
    return {name: frozenset(needed) for name, needed in needs.items()}


def groups_in_order(needs: Mapping[str, Group]) -> list[Group]:
    """Packages that need each other form a group. A group comes after all that it needs, as it needs more."""
    groups = {frozenset(other for other in needed if name in needs[other]) for name, needed in needs.items()}
    return sorted(groups, key=lambda group: (len(needs[min(group)]), min(group)))


@dataclass
class _Named(Axis):
    """Two points, whose difference has been named as far as it can be."""

    verdict: Culprit

    def culprit(self, inquiry: Inquiry, found: Finding) -> Culprit:
        return self.verdict


@dataclass
class Environments(Axis):
    """Its points are the old environment, a copy of it, that with one more group at a time, and the new environment.

    The copies at both ends show whether a change lies in the packages at all.
    """

    old: Inventory
    new: Inventory
    needs: dict[str, Group]
    groups: list[Group]
    _unproven: set[str] = field(default_factory=set)
    """The packages of the latest finding for which a trial without them was undecided."""

    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
        if not (isinstance(good.jax, Installed) and isinstance(bad.jax, Installed)):
            return None
        old, new = inventory(good.jax.python), inventory(bad.jax.python)
        groups = groups_in_order(needs := must_come_along(old, new))
        axis = cls(reader, AxisInfo("", "package"), [], [good, bad], old, new, needs, groups)
        moved = (frozenset().union(*groups[:count]) for count in range(len(groups) + 1))
        mixtures = (axis._mixture(names, last) for names, last in zip(moved, [(), *groups], strict=True))
        axis.specs = [good, *mixtures, bad]
        axis.names = [spec.label for spec in axis.specs]
        return axis

    def _mixture(self, moved: Collection[str], last: Collection[str]) -> Spec:
        good, bad = self.specs[0], self.specs[-1]
        assert isinstance(good.jax, Installed) and isinstance(bad.jax, Installed)
        others = len(moved) - len(last)
        label = (
            f"OLD with NEW's {', '.join(sorted(last))}{f' and {others} more' * bool(others)}"
            if last
            else "a copy of OLD"
        )
        return replace(good, label=label, jax=Mixture(good.jax, bad.jax, tuple(sorted(moved))))

    def _fewest(self, inquiry: Inquiry, found: Finding, kept: Group, suspects: Group, base: Group) -> Group:
        """Of the suspects, those without which `kept` and the rest no longer show the change against `base`."""
        for group in (group for group in reversed(self.groups) if group <= suspects):
            rest = kept | (suspects - group)
            if rest != base and not any(self.needs[name] & group for name in rest):
                trial = inquiry.compare(self._mixture(base, base), self._mixture(rest, rest - base))
                if shows(trial, found.result):
                    suspects -= group
                elif not lacks(trial, found.result):
                    self._unproven |= group
        return suspects

    def _partners(self, inquiry: Inquiry, found: Finding, guilty: Group, earlier: Group) -> Group:
        """Packages that moved earlier and slowed nothing, but without which the guilty ones do not either."""
        needed = frozenset().union(*(self.needs[name] for name in guilty))
        base = needed - guilty
        if not earlier - needed or shows(
            inquiry.compare(self._mixture(base, base), self._mixture(needed, guilty)), found.result
        ):
            return frozenset()
        return self._fewest(inquiry, found, needed, earlier - needed, base)

    def _why_several(self) -> str:
        if not self._unproven:
            return "These must move together for the change to show, so none is named alone."
        return (
            f"The change shows when all of these move. It is undecided whether it needs "
            f"{', '.join(sorted(self._unproven))}. A larger --budget or a quieter machine may settle that."
        )

    def _versions(self, names: Collection[str]) -> list[str]:
        return [
            ", ".join(side.versions.get(name, "(none)") for name in names) for side in (self.old, self.new)
        ]

    def _releases(self, package: str, first: Spec, last: Spec) -> Axis | None:
        old, new = self._versions([package])
        if "(none)" in (old, new) or old == new:
            return None
        low, high = sorted((old, new), key=Version)
        try:
            known = (
                [r.version for r in catalogue().releases if not r.stand_in]
                if package == "jax"
                else libraries.between(package, low, high)
            )
        except JaxperfError:  # The index lacks it or cannot be reached. The package is still an answer.
            known = []
        versions = [low, *(v for v in known if Version(low) < Version(v) < Version(high)), high]
        return LibraryReleases.through(
            self.reader, package, versions if low == old else versions[::-1], first, last
        )

    def _outside_packages(self, found: Finding) -> Axis:
        specs = [self.specs[found.before], self.specs[found.after]]
        pythons = [self.old.python, self.new.python]
        if found.after == 1 and pythons[0] != pythons[1]:
            detail = "The old environment's packages show the change on the new one's Python."
            return _Named(self.reader, AxisInfo("python"), pythons, specs, Culprit("dependency", detail))
        detail = (
            "No package is named, as a copy of an environment's packages does not run as the environment does. "
            "Look at its Python's build, its bytecode and any files that no package owns."
        )
        return _Named(self.reader, AxisInfo(""), [spec.label for spec in specs], specs, Culprit(None, detail))

    def finer(self, inquiry: Inquiry, found: Finding) -> Axis:
        first, last = max(found.before, 1), min(found.after, len(self.specs) - 2)
        if first >= last or (
            (first, last) != (found.before, found.after)
            and not shows(inquiry.compare(self.specs[first], self.specs[last]), found.result)
        ):
            return self._outside_packages(found)
        self._unproven.clear()
        earlier = frozenset().union(*self.groups[: first - 1])
        guilty = self._fewest(
            inquiry, found, earlier, frozenset().union(*self.groups[first - 1 : last - 1]), earlier
        )
        names = sorted(guilty | self._partners(inquiry, found, guilty, earlier))
        ends = [self.specs[first], self._mixture(earlier | guilty, guilty)]
        package = "jax" if "jax" in names and all(map(is_jax_itself, names)) else ", ".join(names)
        if package in names and (releases := self._releases(package, *ends)):
            return releases
        if len(names) > 1:
            cause = None if any(map(is_jax_itself, names)) else cause_in(package)
            culprit = Culprit(cause, self._why_several())
        else:
            culprit = Culprit(cause_in(package), "Changing this package alone shows the change.")
        versions = self._versions([package] if package in names else names)
        return _Named(self.reader, AxisInfo(package), versions, ends, culprit)
