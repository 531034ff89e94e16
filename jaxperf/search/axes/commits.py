"""The commits of any Python project, along first parents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxperf.records.model import AxisInfo
from jaxperf.search.axes.axis import Axis
from jaxperf.search.bisection import Finding
from jaxperf.search.culprit import Culprit, between_commits, cause_in, find_commit
from jaxperf.search.dependencies import differing
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.jax_sources import at_commit
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Library, Spec
from jaxperf.targets.versions.commits import Commit


def at_commits(spec: Spec, library: Library, commits: Sequence[Commit]) -> list[Spec]:
    """The spec with each of these commits in place of its library, and all else held as it is there."""
    return [
        replace(spec, label=f"git:{commit.short}", library=replace(library, version=None, commit=commit))
        for commit in commits
    ]


@dataclass
class Commits(Axis):
    commits: Sequence[Commit]

    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
        old, new = good.library, bad.library
        if not (old and new and old.name == new.name and (known := old.commit or new.commit)):
            return None
        first, last = (
            end.commit or known.repository.release(end.name, end.version or "") for end in (old, new)
        )
        commits = first.line_to(last)
        info = AxisInfo(new.name, "commit", "git:")
        return cls(reader, info, [commit.hash for commit in commits], at_commits(bad, new, commits), commits)

    def culprit(self, inquiry: Inquiry, found: Finding) -> Culprit:
        before, after = self.commits[found.before], self.commits[found.after]
        if not found.exact:
            return find_commit(inquiry, cause_in(self.info.package), self.commits, self.specs, found)
        culprit = between_commits(
            cause_in(self.info.package), before, after, found.result, stepped_round=False
        )
        if others := differing(
            *inquiry.targets(self.specs[found.before], self.specs[found.after]), self.info.package
        ):
            return replace(
                culprit, detail=f"{culprit.detail} It needs other versions of {', '.join(others)}."
            )
        return culprit

    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> Axis | None:
        if not text.startswith("git:"):
            return None
        chosen: list[Commit] = []
        for part in text.split(","):
            first, is_range, last = (piece.strip().removeprefix("git:") for piece in part.partition(".."))
            start = reader.commit(first or "HEAD")
            chosen += start.line_to(reader.commit(last or "HEAD")) if is_range else [start]
        commits = sorted(set(chosen), key=lambda commit: commit.depth)
        if is_jax := reader.is_of_jax(commits[-1]):
            reader.refuse_jax_option()
        package = "jax" if is_jax else reader.library_commit(commits[-1]).name
        axis = cls(
            reader, AxisInfo(package, "commit", "git:"), [commit.short for commit in commits], [], commits
        )
        axis.specs = [axis.point(name, axis.names[-1]) for name in axis.names]
        return axis

    def _commit(self, name: str) -> Commit:
        known = (commit for commit in self.commits if commit.short == name)
        return next(known, None) or self.commits[0].repository.commit(name)

    def name_of(self, spelling: str) -> str:
        return self._commit(spelling.removeprefix("git:")).short

    def point(self, name: str, reference: str) -> Spec:
        if self.info.package == "jax":
            return self.reader.on(f"git:{name}", at_commit(self._commit(name)))
        commits = (self._commit(name), self._commit(reference))
        library, anchor = (Library(self.info.package, commit=commit, date=commit.date) for commit in commits)
        return self.reader.with_library(f"git:{name}", library, anchor)

    def rank(self, name: str) -> int:
        return self._commit(name).depth
