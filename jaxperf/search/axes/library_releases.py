"""The releases of any package on top of JAX, or under it."""

from dataclasses import replace

from packaging.version import Version

from jaxperf.records.model import AxisInfo
from jaxperf.search.axes.axis import Axis
from jaxperf.search.axes.commits import at_commits
from jaxperf.search.bisection import Finding, shows
from jaxperf.search.culprit import Culprit, cause_in, find_commit
from jaxperf.search.dependencies import differing
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.reader import SpecReader, library_release, named_library
from jaxperf.targets.spec import Spec
from jaxperf.targets.versions import libraries
from jaxperf.units import format_ratio


def _info(package: str) -> AxisInfo:
    return AxisInfo(package, "release", f"{package}==")


class LibraryReleases(Axis):
    @classmethod
    def through(
        cls, reader: SpecReader, package: str, versions: list[str], first: Spec, last: Spec
    ) -> "LibraryReleases":
        """The ends are `first` and `last`. Each version between them is installed in place of the last one's."""
        inner = [
            replace(last, label=f"{package}=={v}", library=library_release(package, v))
            for v in versions[1:-1]
        ]
        return cls(reader, _info(package), versions, [first, *inner, last][: max(len(versions), 1)])

    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
        old, new = good.library, bad.library
        if not (old and new and old.version and new.version and old.name == new.name):
            return None
        return cls.through(reader, new.name, libraries.between(new.name, old.version, new.version), good, bad)

    def _commit_behind(self, inquiry: Inquiry, found: Finding) -> Culprit | None:
        package, repository = self.info.package, self.reader.repository
        if not repository:
            return None
        if (library := self.reader.library_commit(repository.commit("HEAD"))).name != package:
            return Culprit(cause_in(package), f"--repo holds {library.name}, so no commit was looked for.")
        versions = self.names[found.before], self.names[found.after]
        first, last = (repository.release(package, version) for version in sorted(versions, key=Version))
        commits = first.line_to(last)[:: 1 if Version(versions[0]) < Version(versions[1]) else -1]
        specs = at_commits(
            self.specs[found.after], replace(library, date=libraries.date_of(package, versions[1])), commits
        )
        whole = inquiry.compare(specs[0], specs[-1])
        if shows(whole, found.result):
            return find_commit(
                inquiry, cause_in(package), commits, specs, Finding(0, len(commits) - 1, whole)
            )
        seen = (
            f"give {format_ratio(whole.ratio)}"
            if whole.pairs
            else f"cannot be compared ({' '.join(whole.notes)[:300]})"
        )
        return Culprit(None, f"No commit is named: built from the clone, the two releases {seen}.")

    def culprit(self, inquiry: Inquiry, found: Finding) -> Culprit:
        package = self.info.package
        base, head = inquiry.targets(self.specs[found.before], self.specs[found.after])
        if package == "jax" and base.jaxlib != head.jaxlib:
            command = f"jaxperf bisect {self.names[found.before]} {self.names[found.after]} --jax-repo CLONE"
            return Culprit(None, f"jax and jaxlib move together. To tell them apart: {command}")
        culprit = self._commit_behind(inquiry, found)
        if culprit and culprit.commit:
            return culprit
        if others := differing(base, head, package):
            moved = ", ".join(
                f"{n} {base.packages.get(n, '(none)')} -> {head.packages.get(n, '(none)')}" for n in others
            )
            return Culprit(None, f"These could not be held still, and may be the cause: {moved}.")
        return culprit or Culprit(cause_in(package), "Nothing else differs between the two.")

    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> Axis | None:
        if not (named := named_library(text)):
            return None
        package, chosen = named[0], set()
        for part in named[1].split(","):
            first, is_range, last = (".." if part.strip().lower() == "all" else part).partition("..")
            first, last = (end.rpartition("==")[2].strip() for end in (first, last))
            chosen |= set(
                libraries.between(package, first, last) if is_range else [libraries.find(package, first)]
            )
        axis = cls(reader, _info(package), sorted(chosen, key=Version), [])
        axis.specs = [axis.point(name, axis.names[-1]) for name in axis.names]
        return axis

    def name_of(self, spelling: str) -> str:
        return libraries.find(self.info.package, spelling.rpartition("==")[2])

    def point(self, name: str, reference: str) -> Spec:
        library, anchor = (library_release(self.info.package, version) for version in (name, reference))
        return self.reader.with_library(self.info.prefix + name, library, anchor)
