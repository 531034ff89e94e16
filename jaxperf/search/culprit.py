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
    cause: Cause,
    before: Commit,
    after: Commit,
    result: Result,
    reason: str = "the first is not the parent of the second, so no commit is named",
) -> Culprit:
    """Names a commit only if it was measured against its own parent. In a downgrade, the parent comes `after`."""
    ratio, span = size_of(result), (before.hash, after.hash)
    if after.parent == before:
        detail = f"{ratio} against its parent" + (", on one jaxlib." if cause == "jax" else ".")
        return Culprit(cause, detail, after.hash, after.subject, after.pull_request, span)
    if before.parent == after:
        detail = f"{ratio} without this commit, which the older release lacks."
        return Culprit(cause, detail, before.hash, before.subject, before.pull_request, span)
    return Culprit(cause, f"{ratio} within {before.short}..{after.short}; {reason}.", commit_range=span)


def find_commit(
    inquiry: Inquiry, cause: Cause, commits: Sequence[Commit], specs: Sequence[Spec], whole: Finding
) -> Culprit:
    """The commit within a range that holds most of its change. `specs` has one for each commit."""

    def show(low: int, high: int) -> None:
        log.info(f"Between {commits[low].short} and {commits[high].short}: {high - low} left")

    search = inquiry.search(specs, show)
    if not (found := search.narrow_to_one(whole)):
        outcome = "could be neither confirmed nor ruled out" if search.undecided else "did not hold"
        return Culprit(None, f"The change between the commits {outcome} when it was measured again.")
    before, after = commits[found.before], commits[found.after]
    if found.exact:
        return between_commits(cause, before, after, found.result)
    if undecided := [
        one for one in search.undecided if found.before <= one.before and one.after <= found.after
    ]:
        part = min(undecided, key=lambda one: one.after - one.before)
        reason = f"it is undecided whether {commits[part.before].short}..{commits[part.after].short} holds it"
    elif any(found.before < point < found.after for point in search.unable):
        reason = "some of them cannot run"
    else:
        reason = "no single one of them accounts for it"
    return between_commits(cause, before, after, found.result, reason)
