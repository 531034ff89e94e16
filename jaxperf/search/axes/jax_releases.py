"""JAX's releases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from jaxperf.records.model import JAX_RELEASES
from jaxperf.search.axes.axis import Axis
from jaxperf.search.bisection import Finding
from jaxperf.search.culprit import Culprit
from jaxperf.search.dependencies import differing
from jaxperf.search.inquiry import Inquiry
from jaxperf.search.jax_culprit import find_jax_culprit
from jaxperf.targets.environments.pythons import installed_python
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import JaxCommit, Released, Spec
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.release import Release

TRACKED_RELEASES = "tracked:releases"
# A project's code seldom runs on much older ones.
_FIRST_TRACKED = 4


def _pythons(release: str) -> list[str]:
    return list(filter(installed_python, catalogue().find(release).pythons))


@dataclass
class JaxReleases(Axis):
    from_oldest: bool = False
    is_tracked: bool = False

    @classmethod
    def _of(cls, releases: list[Release], reader: SpecReader, from_oldest: bool = False) -> "JaxReleases":
        names = [release.version for release in releases]
        return cls(
            reader, JAX_RELEASES, names, [reader.on(name, Released(name)) for name in names], from_oldest
        )

    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
        if good.is_release and bad.is_release:
            return cls._of(catalogue().between(good.label, bad.label), reader)
        # Commits of JAX need different jaxlibs, so they are searched as a culprit, with the two ends as the step.
        if all(end.is_release or (isinstance(end.jax, JaxCommit) and not end.library) for end in (good, bad)):
            return cls(reader, JAX_RELEASES, [good.label, bad.label], [good, bad])
        return None

    def culprit(self, inquiry: Inquiry, found: Finding) -> Culprit:
        old, new = self.specs[found.before], self.specs[found.after]
        commits = (spec.jax.commit for spec in (old, new) if isinstance(spec.jax, JaxCommit))
        if repository := self.reader.jax_repository or next((commit.repository for commit in commits), None):
            return find_jax_culprit(inquiry, old, new, found.result, repository)
        base, head = inquiry.targets(old, new)
        if base.jaxlib == head.jaxlib and not differing(base, head):
            return Culprit("jax", "Nothing else differs between the two.")
        return Culprit()

    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> Axis:
        reader.refuse_jax_option()
        is_new = text.lower() in ("new", TRACKED_RELEASES)
        axis = cls._of(catalogue().select("all" if is_new else text, reader.options.device), reader, is_new)
        axis.is_tracked = text == TRACKED_RELEASES
        return axis

    def name_of(self, spelling: str) -> str:
        return catalogue().find(spelling).version

    def point(self, name: str, reference: str) -> Spec:
        """A point runs on the reference's Python wherever it can, so that a change of Python bends no curve."""
        spec = self.reader.on(name, Released(name))
        python = next(iter(_pythons(reference)), None)
        return spec if spec.python or python not in _pythons(name) else replace(spec, python=python)

    def points(self, names: Sequence[str], reference: str) -> tuple[Spec, ...]:
        """If one of them cannot run on the reference's Python, they all get the Python that they share."""
        specs = super().points(names, reference)
        is_one_python = len({spec.python for spec in specs}) == 1
        return specs if is_one_python else tuple(replace(spec, python=None) for spec in specs)

    def stand_in(self, name: str, reference: str, candidates: Iterable[str]) -> str | None:
        """A release that runs on two Pythons joins the releases of one to those of the other."""
        if self.point(name, reference).python:
            return None
        joining = (other for other in candidates if self.point(other, reference).python)
        return next((other for other in joining if set(_pythons(other)) & set(_pythons(name))), None)

    def start_at(self, oldest: str | None) -> None:
        oldest = oldest or (self.names[-_FIRST_TRACKED:][0] if self.is_tracked else None)
        if self.from_oldest and oldest:
            start = sum(Version(name) < Version(oldest) for name in self.names[:-1])
            self.names, self.specs = self.names[start:], self.specs[start:]
