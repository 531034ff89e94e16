"""What git said of a project's commits, kept beside the records so that publishing needs no repository."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from jaxperf.records import store

_KIND = "commits"
NAME_LENGTH = 10
"""A history calls a commit by so many characters of its hash."""


@dataclass(frozen=True, slots=True)
class CommitInfo:
    hash: str
    parent: str
    """The name of its first parent. It is empty for the first commit."""
    date: str
    subject: str


@dataclass(frozen=True)
class Ancestry:
    """Each file adds commits, and says where the tracked branch ended when it was written."""

    package: str
    created: str
    tip: str
    commit_url: str = ""
    commits: dict[str, CommitInfo] = field(default_factory=dict)
    unbuilt: dict[str, list[str]] = field(default_factory=dict)
    """For each series' set-up: the commits that could not be built or started."""

    def back_from(self, name: str) -> Iterator[str]:
        """Yield this commit and its first parents, as far as they are known."""
        for _ in self.commits:  # A damaged file could hold a circle.
            if name not in self.commits:
                return
            yield name
            name = self.commits[name].parent


_FILE = TypeAdapter(Ancestry)


def joined(parts: Iterable[Ancestry]) -> dict[str, Ancestry]:
    """Return one ancestry for each package, from parts that come oldest first."""
    found: dict[str, Ancestry] = {}
    for part in parts:
        known = found.get(part.package) or replace(part, commits={}, unbuilt={})
        # A clone that is behind does not take the branch back.
        is_behind = part.tip in known.commits and part.tip in known.back_from(known.tip)
        known.commits.update(part.commits)
        for setup, names in part.unbuilt.items():
            known.unbuilt.setdefault(setup, []).extend(names)
        tip, address = known.tip if is_behind else part.tip, part.commit_url or known.commit_url
        found[part.package] = replace(known, tip=tip, commit_url=address)
    return found


def load_all(results: Path) -> list[Ancestry]:
    return store.load_beside(results, _KIND, _FILE, "`run` writes it again")


def save_news(current: Ancestry, results: Path) -> None:
    """Store what the folder does not know yet."""
    known = joined(load_all(results)).get(current.package) or Ancestry("", "", "")
    commits = {name: info for name, info in current.commits.items() if name not in known.commits}
    has_moved = current.tip not in known.back_from(known.tip) or current.commit_url not in (
        "",
        known.commit_url,
    )
    if commits or has_moved or current.unbuilt:
        news = _FILE.dump_json(replace(current, commits=commits))
        store.save_content(news, current.created, _KIND, results)
