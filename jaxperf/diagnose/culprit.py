"""From a step between two releases to its cause: a commit of jax, jaxlib, or a dependency."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from jaxperf.diagnose.dependencies import check_dependencies
from jaxperf.diagnose.probes import Probes
from jaxperf.diagnose.search import Finding, Search, size
from jaxperf.errors import JaxperfError
from jaxperf.measure.suite import Case
from jaxperf.progress import log
from jaxperf.records.model import Result
from jaxperf.units import format_ratio
from jaxperf.versions.commits import Commit, Repository
from jaxperf.versions.specs import Spec


@dataclass(frozen=True)
class Culprit:
    cause: Literal["jax", "jaxlib", "dependency"] | None = None
    detail: str = ""
    commit: str | None = None
    subject: str | None = None
    pull_request: int | None = None
    commit_range: tuple[str, str] | None = None
    """Commits of JAX: the last that is known to be unchanged, and the first that is known to be changed."""
    xla_range: tuple[str, str] | None = None


def _tag(repository: Repository, spec: Spec) -> Commit:
    version = spec.release.version if spec.release else spec.label
    if found := spec.commit or repository.find(f"refs/tags/jax-v{version}"):
        return found
    raise JaxperfError(f"The clone has no tag jax-v{version}. Fetch JAX's tags with `git fetch --tags`.")


def commits_between(first: Commit, last: Commit) -> list[Commit]:
    """`first`, then the first-parent line to `last` from where they fork: a release's tag is often off main."""
    repository = first.repository
    try:
        fork = repository.text("merge-base", first.hash, last.hash)
    except JaxperfError:
        raise JaxperfError(
            "The clone lacks the history between the releases. Run `git fetch --unshallow`."
        ) from None
    line = repository.text("rev-list", "--first-parent", "--reverse", f"{fork}..{last.hash}").split()
    return [Commit(repository, name) for name in dict.fromkeys([first.hash, fork, *line])]


class _Hunt:
    def __init__(
        self, probes: Probes, case: Case, change: Result, threshold: float, commits: list[Commit]
    ) -> None:
        self._probes, self._case, self._change, self._threshold = probes, case, change, threshold
        self.commits = commits

    def specs(self, on: Spec) -> list[Spec]:
        return [replace(on, label=f"git:{commit.short}", commit=commit) for commit in self.commits]

    def shows(self, result: Result) -> bool:
        """Most of the change."""
        return result.verdict == self._change.verdict and abs(size(result)) >= abs(size(self._change)) / 2

    def lacks(self, result: Result) -> bool:
        """Clearly less than half of it."""
        if result.verdict == "same" or not result.interval:
            return result.verdict == "same"
        nearest = replace(result, ratio=result.interval[size(self._change) > 0])
        return size(nearest) / size(self._change) < 0.5

    def compare(self, base: Spec, head: Spec) -> Result:
        return self._probes.result(self._case, base, head)

    def edge(self, runs: Callable[[int], bool], working: int, broken: int) -> int:
        """The working commit next to the broken ones. A jaxlib fits one unbroken stretch of history."""
        if runs(broken):
            return broken
        while abs(broken - working) > 1:
            middle = (working + broken) // 2
            working, broken = (middle, broken) if runs(middle) else (working, middle)
        return working

    def runs(self, spec: Spec) -> bool:
        return self._probes.runs(self._case, spec)

    def in_jax(self, specs: list[Spec], low: int, high: int, whole: Result) -> Culprit:
        def show(low: int, high: int) -> None:
            log.info(f"Between {self.commits[low].short} and {self.commits[high].short}: {high - low} left")

        search = Search(self._probes.prober(self._case, specs), self._threshold, show)
        found = search.narrow_to_one(Finding(low, high, whole))
        if not found:
            return Culprit(None, "The change between the commits did not hold when it was measured again.")
        before, after = self.commits[found.before], self.commits[found.after]
        ratio, span = format_ratio(found.result.ratio), (before.hash, after.hash)
        if found.exact and after.parent == before:
            detail = f"{ratio} against its parent, on one jaxlib."
            return Culprit("jax", detail, after.hash, after.subject, after.pull_request, span)
        reason = "some of them cannot run" if search.unable else "no single one of them accounts for it"
        return Culprit("jax", f"{ratio} within {before.short}..{after.short}; {reason}.", commit_range=span)


def _jaxlib_culprit(first: Commit, last: Commit, detail: str) -> Culprit:
    xla = (first.xla, last.xla)
    span = (xla[0], xla[1]) if xla[0] and xla[1] else None
    return Culprit("jaxlib", detail, commit_range=(first.hash, last.hash), xla_range=span)


def find_culprit(
    probes: Probes, case: Case, old: Spec, new: Spec, change: Result, repository: Repository, threshold: float
) -> Culprit:
    first, last = _tag(repository, old), _tag(repository, new)
    hunt = _Hunt(probes, case, change, threshold, commits_between(first, last))
    on_old, on_new, end = hunt.specs(old), hunt.specs(new), len(hunt.commits) - 1
    if not hunt.runs(on_old[0]):
        return Culprit(None, f"The clone's own {old.label} does not run the benchmark.")

    reach = hunt.edge(lambda index: hunt.runs(on_old[index]), 0, end)
    python_alone = hunt.compare(on_old[0], on_old[reach])
    if hunt.shows(python_alone):
        return hunt.in_jax(on_old, 0, reach, python_alone)

    dependencies = check_dependencies(probes, case, old, new, change)
    if dependencies.finding == "cause":
        return Culprit("dependency", dependencies.detail)
    if not hunt.runs(on_new[end]):
        return Culprit(None, f"The clone's own {new.label} does not run the benchmark.")
    start = hunt.edge(lambda index: hunt.runs(on_new[index]), end, 0)
    if start < end and hunt.shows(on_later := hunt.compare(on_new[start], on_new[end])):
        # Python can switch on something that only the later jaxlib has.
        return hunt.in_jax(on_new, start, end, on_later)

    if not hunt.lacks(python_alone) or dependencies.finding == "unknown":
        ratio = format_ratio(python_alone.ratio)
        return Culprit(
            None, f"No one cause stands out: jax's Python alone gives {ratio}. {dependencies.detail}"
        )
    later = max(start, reach)
    if not hunt.shows(swapped := hunt.compare(on_old[reach], on_new[later])):
        return Culprit(
            None, f"No one cause stands out: changing jaxlib alone gives {format_ratio(swapped.ratio)}."
        )
    detail = (
        f"jax's Python gives {format_ratio(python_alone.ratio)}, and jaxlib {format_ratio(swapped.ratio)}."
    )
    if later > reach:
        span = f"{hunt.commits[reach].short}..{hunt.commits[later].short}"
        detail += f" The commits {span} cannot be tested apart from jaxlib."
    return _jaxlib_culprit(first, last, detail)
