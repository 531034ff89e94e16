"""What lies behind a step, and the search for it along a line of commits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jaxperf.progress import log
from jaxperf.records.model import Result
from jaxperf.search.bisection import Finding
from jaxperf.search.inquiry import Inquiry
from jaxperf.search.symptoms import size_of
from jaxperf.targets.spec import Spec
from jaxperf.targets.versions.commits import Commit

Cause = Literal["jax", "jaxlib", "dependency"]


@dataclass(frozen=True)
class Culprit:
    cause: Cause | None = None
    """Every package but jax and jaxlib is a `dependency`."""
    detail: str = ""
    commit: str | None = None
    subject: str | None = None
    pull_request: int | None = None
    commit_range: tuple[str, str] | None = None
    """The last commit that is known to be unchanged, and the first that is known to be changed."""
    xla_range: tuple[str, str] | None = None


def cause_in(package: str) -> Cause:
    return "jax" if package == "jax" else "jaxlib" if package == "jaxlib" else "dependency"


def between_commits(
    cause: Cause, before: Commit, after: Commit, result: Result, stepped_round: bool
) -> Culprit:
    """Names the later commit only if the change was measured against its own parent."""
    ratio, span = size_of(result), (before.hash, after.hash)
    if after.parent == before:
        detail = f"{ratio} against its parent" + (", on one jaxlib." if cause == "jax" else ".")
        return Culprit(cause, detail, after.hash, after.subject, after.pull_request, span)
    reason = "some of them cannot run" if stepped_round else "no single one of them accounts for it"
    return Culprit(cause, f"{ratio} within {before.short}..{after.short}; {reason}.", commit_range=span)


def find_commit(
    inquiry: Inquiry, cause: Cause, commits: Sequence[Commit], specs: Sequence[Spec], whole: Finding
) -> Culprit:
    """The commit within a range that holds most of its change. `specs` has one for each commit."""

    def show(low: int, high: int) -> None:
        log.info(f"Between {commits[low].short} and {commits[high].short}: {high - low} left")

    search = inquiry.search(specs, show)
    if not (found := search.narrow_to_one(whole)):
        return Culprit(None, "The change between the commits did not hold when it was measured again.")
    return between_commits(
        cause, commits[found.before], commits[found.after], found.result, bool(search.unable)
    )
