"""Reads a repository's history: its tracked branch, its commits, and where a browser finds them."""

import re
from collections.abc import Iterable
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.records import store
from jaxperf.records.ancestry import NAME_LENGTH, Ancestry, CommitInfo
from jaxperf.redact import public
from jaxperf.targets.versions.commits import Commit, GitError, Repository, git

_REMOTE = re.compile(
    r"(?:(https?)://(?:[^/]*@)?([\w.:-]+)/|ssh://(?:[^/]*@)?([\w.-]+)(?::\d+)?/|[\w.-]+@([\w.-]+):/?)([\w./~-]+?)(?:\.git)?/?"
)


def commit_url(repository: Repository) -> str:
    """Return the address that a hash follows on the repository's host. It never holds a user or a token."""
    if not (remote := _REMOTE.fullmatch(repository.origin)):
        return ""
    host = remote[2] or remote[3] or remote[4]
    return f"{remote[1] or 'https'}://{host}/{remote[5]}/{'commits' if 'bitbucket' in host else 'commit'}/"


def tip_of(repository: Repository, branch: str | None) -> Commit:
    """Return the branch as it is here, or in a clone that has not checked it out, as it was fetched."""
    if not (
        tips := repository.tips(name := branch or repository.default_branch or repository.current_branch)
    ):
        raise JaxperfError(
            f"There is no branch {name!r}. Fetch it, or name another as `branches` in jaxperf.toml."
        )
    return tips[0]


def fork_point(repository: Repository, head: Commit, branch: str) -> Commit:
    """Return where this work left the branch. On the branch itself, that is where it was last pushed."""
    tips = repository.tips(branch) or [tip_of(repository, branch)]
    if repository.current_branch == branch and head == tips[0]:
        tips = tips[-1:]
    try:
        return Commit(repository, repository.text("merge-base", head.hash, *(tip.hash for tip in tips)))
    except GitError:
        raise JaxperfError(
            f"The clone does not show where this work left {branch}. Run `git fetch --unshallow`, or name the base."
        ) from None


def only_touching(tip: Commit, folder: Path) -> set[str]:
    """Return the hashes of the branch's commits that change nothing outside this folder."""
    repository = tip.repository
    if not folder.is_relative_to(repository.path) or not repository.text(
        "ls-tree", tip.hash, "--", str(folder)
    ):
        return set()
    within = folder.relative_to(repository.path)
    touching, others = (
        set(repository.text("rev-list", "--first-parent", tip.hash, "--", f":({magic}){within}").split())
        for magic in ("literal", "literal,exclude")
    )
    return touching - others


def ancestry_of(
    package: str, repository: Repository, branch: str | None, others: Iterable[Commit]
) -> Ancestry:
    """Return the tracked branch, and the first parents of any other commits that the repository has."""
    tip = tip_of(repository, branch)
    options = (
        "--first-parent",
        "--topo-order",
        "--no-show-signature",
        "--ignore-missing",
        "--format=%H%x00%P%x00%cs%x00%s",
        "--stdin",
    )
    wanted = "\n".join(commit.hash for commit in (tip, *others)).encode()
    rows = git("-C", repository.path, "log", *options, given=wanted).decode(errors="replace").split("\n")
    commits = {
        name[:NAME_LENGTH]: CommitInfo(name, parents[:NAME_LENGTH], day, public(subject)[:200])
        for name, parents, day, subject in (row.split("\0", 3) for row in rows if row)
    }
    return Ancestry(package, store.now(), tip.short, commit_url(repository), commits)
