"""A branch that a project tracks: its new commits, or a spread of them, and then those within each step."""

from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.search.axes.axis import Axis
from jaxperf.search.axes.commits import Commits
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.revisions.log import only_touching, tip_of
from jaxperf.targets.spec import Spec
from jaxperf.targets.versions.commits import Commit

TRACKED_BRANCH = "tracked:branch "
# With the reference, these fill two blocks of a sweep.
_MOST_AT_FIRST = 15
# Three new points quarter a range for the price of one confirmation.
_POINTS_WITHIN = 3


def _spread(names: Sequence[str], count: int) -> list[str]:
    """Return so many, evenly spaced, with both ends."""
    return list(
        dict.fromkeys(names[round(i * (len(names) - 1) / (count - 1))] for i in range(count) if names)
    )


class TrackedBranch(Commits):
    @classmethod
    def between(cls, good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
        return None

    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> Axis | None:
        if not text.startswith(TRACKED_BRANCH):
            return None
        if not (own := reader.own_repository):
            raise JaxperfError(
                "The project tracks its commits, but this is no git repository with commits. Commit first."
            )
        tip = tip_of(own, text.removeprefix(TRACKED_BRANCH) or None)
        # The commit that keeps one run's records would otherwise be work for the next.
        of_records = only_touching(tip, Path(reader.options.results or ".asv").resolve())
        hashes = own.text("rev-list", "--first-parent", "--reverse", tip.hash).split()
        return cls.through([Commit(own, one) for one in hashes if one not in of_records], reader)

    def start_at(self, oldest: str | None) -> None:
        with suppress(ValueError):
            self.names = self.names[self.names.index(oldest or "") :]

    def wanted(self, measured: Collection[str]) -> Sequence[str]:
        """The tip's parent is among them, so that a run which was cut short can be told from a finished one."""
        last = next(
            (index for index in reversed(range(len(self.names))) if self.names[index] in measured), -1
        )
        new = self.names[last + 1 :]
        return [*_spread(new[:-1], _MOST_AT_FIRST - 1), *new[-1:]]

    def within(self, before: str, after: str, passed_over: Container[str]) -> Sequence[str]:
        if before not in self.names or after not in self.names:
            return ()
        inner = self.names[self.names.index(before) + 1 : self.names.index(after)]
        able = [name for name in inner if name not in passed_over]
        return [name for name in _spread([before, *able, after], _POINTS_WITHIN + 2) if name in able]

    @property
    def remembers_failures(self) -> bool:
        return True
