"""From a step between two versions of JAX to its cause: a commit of jax, jaxlib, or a dependency."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.errors import JaxperfError
from jaxperf.records.model import Result
from jaxperf.search.bisection import Finding, lacks, shows
from jaxperf.search.culprit import Culprit, find_commit
from jaxperf.search.dependencies import check_dependencies
from jaxperf.search.inquiry import Inquiry
from jaxperf.search.symptoms import size_of
from jaxperf.targets.spec import JaxCommit, Released, Spec
from jaxperf.targets.versions.commits import Commit, Repository


def _as_commit(repository: Repository, spec: Spec) -> JaxCommit:
    if isinstance(spec.jax, JaxCommit):
        return spec.jax
    assert isinstance(spec.jax, Released)
    if tagged := repository.find(f"refs/tags/jax-v{spec.jax.version}"):
        return JaxCommit(tagged, spec.jax)
    raise JaxperfError(
        f"The clone has no tag jax-v{spec.jax.version}. Fetch JAX's tags with `git fetch --tags`."
    )


def _on_jaxlib_of(spec: Spec, release: Released, commits: Sequence[Commit]) -> list[Spec]:
    return [replace(spec, label=f"git:{commit.short}", jax=JaxCommit(commit, release)) for commit in commits]


def _furthest_that_runs(inquiry: Inquiry, specs: Sequence[Spec], working: int, towards: int) -> int:
    """A jaxlib fits one unbroken stretch of commits, so its end can be found by halving."""
    if inquiry.runs(specs[towards]):
        return towards
    while abs(towards - working) > 1:
        middle = (working + towards) // 2
        working, towards = (middle, towards) if inquiry.runs(specs[middle]) else (working, middle)
    return working


def _in_jaxlib(
    commits: Sequence[Commit], untested: tuple[int, int], python_alone: Result, swapped: Result
) -> Culprit:
    detail = f"jax's Python gives {size_of(python_alone)}, and jaxlib {size_of(swapped)}."
    if untested[1] > untested[0]:
        span = "..".join(commits[index].short for index in untested)
        detail += f" The commits {span} cannot be tested apart from jaxlib."
    first, last = commits[0].xla, commits[-1].xla
    xla = (first, last) if first and last else None
    return Culprit("jaxlib", detail, commit_range=(commits[0].hash, commits[-1].hash), xla_range=xla)


def find_jax_culprit(
    inquiry: Inquiry, old: Spec, new: Spec, change: Result, repository: Repository
) -> Culprit:
    """Try jax's Python on the old jaxlib, then the dependencies, then its Python on the new jaxlib, then jaxlib."""
    first, last = _as_commit(repository, old), _as_commit(repository, new)
    commits = first.commit.line_to(last.commit)
    on_old, on_new = _on_jaxlib_of(old, first.on, commits), _on_jaxlib_of(new, last.on, commits)
    end = len(commits) - 1
    if not inquiry.runs(on_old[0]):
        return Culprit(None, f"The clone's own {old.label} does not run the benchmark.")
    reach = _furthest_that_runs(inquiry, on_old, 0, end)
    if shows(python_alone := inquiry.compare(on_old[0], on_old[reach]), change):
        return find_commit(inquiry, "jax", commits, on_old, Finding(0, reach, python_alone))

    dependencies = check_dependencies(inquiry, old, new, change)
    if dependencies.finding == "cause":
        return Culprit("dependency", dependencies.detail)
    if not inquiry.runs(on_new[end]):
        return Culprit(None, f"The clone's own {new.label} does not run the benchmark.")
    start = _furthest_that_runs(inquiry, on_new, end, 0)
    if start < end and shows(on_later := inquiry.compare(on_new[start], on_new[end]), change):
        # Python can switch on something that only the later jaxlib has.
        return find_commit(inquiry, "jax", commits, on_new, Finding(start, end, on_later))

    if not lacks(python_alone, change) or dependencies.finding == "unknown":
        ratio = size_of(python_alone)
        return Culprit(
            None, f"No one cause stands out: jax's Python alone gives {ratio}. {dependencies.detail}"
        )
    later = max(start, reach)
    if not shows(swapped := inquiry.compare(on_old[reach], on_new[later]), change):
        return Culprit(None, f"No one cause stands out: changing jaxlib alone gives {size_of(swapped)}.")
    return _in_jaxlib(commits, (reach, later), python_alone, swapped)
