"""The commits of any Python project, along first parents."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

from jaxperf.errors import JaxperfError
from jaxperf.records.ancestry import Ancestry
from jaxperf.records.model import AxisInfo
from jaxperf.search.axes.axis import Axis
from jaxperf.search.bisection import Finding
from jaxperf.search.culprit import Culprit, between_commits, cause_in, find_commit
from jaxperf.search.dependencies import differing
from jaxperf.search.inquiry import Inquiry
from jaxperf.targets.jax_sources import at_commit
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.revisions.log import ancestry_of
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Library, Spec
from jaxperf.targets.versions.commits import Commit


def at_commits(spec: Spec, library: Library, commits: Sequence[Commit]) -> list[Spec]:
    """The spec with each of these commits in place of its library, and all else held as it is there."""
    return [
        replace(spec, label=f"git:{commit.short}", library=replace(library, version=None, commit=commit))
        for commit in commits
    ]


class _OnDemand(Sequence[Spec]):
    """A revision's spec takes a look at its files, and a search needs few of them."""

    def __init__(self, count: int, make: Callable[[int], Spec]) -> None:
        self._indices, self._make = range(count), cache(make)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)


@dataclass
class Commits(Axis):
    commits: Sequence[Commit]
    _points: dict[tuple[str, str], Spec] = field(default_factory=dict)

    @classmethod
    def _of_revisions(cls, old: Tree, new: Tree, ends: Sequence[Spec], reader: SpecReader) -> Axis:
        last = new.commit or (None if new.differing(new.last_commit) else new.last_commit.commit)
        if not (old.commit and last):
            raise JaxperfError("Uncommitted work has no place among the commits. Commit it, or name HEAD.")
        commits, day = old.commit.line_to(last), new.date

        def spec(index: int) -> Spec:
            if index in (0, len(commits) - 1):
                return ends[bool(index)]
            return reader.revision(f"git:{commits[index].short}", Tree(new.top, commits[index]), day)

        info = AxisInfo(reader.project_at(new).name, "commit", "git:")
        return cls(reader, info, [commit.hash for commit in commits], _OnDemand(len(commits), spec), commits)

    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
        if good.revision and bad.revision:
            return cls._of_revisions(good.revision.tree, bad.revision.tree, (good, bad), reader)
        old, new = good.library, bad.library
        if not (old and new and old.name == new.name and (known := old.commit or new.commit)):
            return None
        first, last = (
            end.commit or known.repository.release(end.name, end.version or "") for end in (old, new)
        )
        commits = first.line_to(last)
        info = AxisInfo(new.name, "commit", "git:")
        specs = at_commits(replace(bad, revision=None), replace(new, source=None), commits)
        return cls(reader, info, [commit.hash for commit in commits], specs, commits)

    def culprit(self, inquiry: Inquiry, found: Finding) -> Culprit:
        before, after = self.commits[found.before], self.commits[found.after]
        if not found.exact:
            return find_commit(inquiry, cause_in(self.info.package), self.commits, self.specs, found)
        culprit = between_commits(cause_in(self.info.package), before, after, found.result)
        old, new = inquiry.targets(self.specs[found.before], self.specs[found.after])
        if others := ["jax"] * (old.jax != new.jax) + differing(old, new, self.info.package):
            return replace(
                culprit, detail=f"{culprit.detail} It needs other versions of {', '.join(others)}."
            )
        return culprit

    @classmethod
    def through(cls, commits: Sequence[Commit], reader: SpecReader) -> Self:
        """Return the axis of a history through these commits, which come oldest first."""
        if is_jax := reader.is_of_jax(commits[-1]):
            reader.refuse_jax_option()
        if own := reader.own_repository:
            package = reader.project_at(Tree(own.path, commits[-1])).name
        else:
            package = "jax" if is_jax else reader.library_commit(commits[-1]).name
        names = [commit.short for commit in commits]
        axis = cls(reader, AxisInfo(package, "commit", "git:"), names, [], commits)
        axis.specs = _OnDemand(len(names), lambda index: axis.point(names[index], names[-1]))
        return axis

    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> Axis | None:
        if not text.startswith("git:"):
            return None
        chosen: list[Commit] = []
        for part in (parts := text.split(",")):
            first, is_range, last = (piece.strip().removeprefix("git:") for piece in part.partition(".."))
            start = reader.commit(first or "HEAD")
            chosen += start.line_to(reader.commit(last or "HEAD")) if is_range else [start]
        return cls.through(
            sorted(set(chosen), key=lambda commit: commit.depth) if parts[1:] else chosen, reader
        )

    def _commit(self, name: str) -> Commit:
        repository = self.reader.own_repository or self.commits[0].repository
        return repository.commit(name)

    def name_of(self, spelling: str) -> str:
        return self._commit(spelling.removeprefix("git:")).short

    def _point(self, name: str, reference: str) -> Spec:
        if self.info.package == "jax":
            return self.reader.on(f"git:{name}", at_commit(self._commit(name)))
        commits = (self._commit(name), self._commit(reference))
        if own := self.reader.own_repository:
            return self.reader.revision(f"git:{name}", Tree(own.path, commits[0]), commits[1].date)
        library, anchor = (Library(self.info.package, commit=commit, date=commit.date) for commit in commits)
        return self.reader.with_library(f"git:{name}", library, anchor)

    def point(self, name: str, reference: str) -> Spec:
        if (name, reference) not in self._points:
            self._points[name, reference] = self._point(name, reference)
        return self._points[name, reference]

    def rank(self, name: str) -> int:
        return self._commit(name).depth

    @property
    def far_end(self) -> str:
        return self.names[-1]

    @cached_property
    def _ancestry(self) -> Ancestry:
        tracked = self.reader.options.branch if self.reader.own_repository else None
        return ancestry_of(self.info.package, self.commits[0].repository, tracked, self.commits)

    def ancestry(self) -> Ancestry:
        return self._ancestry

    def joinable(self) -> Container[str]:
        known = self._ancestry
        main = set(known.back_from(known.tip))
        return main if main.issuperset(self.names) else {*self.names, *known.back_from(self.names[-1])}
