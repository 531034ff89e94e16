"""JAX's releases as an asv repository: one commit a release, tagged with its version."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from asv import util
from asv.repo import Repo

from jaxperf.asv_plugin.first_use import as_user_error
from jaxperf.asv_plugin.result_files import timestamp
from jaxperf.project import read_config
from jaxperf.targets.environments.recipes import is_bridged
from jaxperf.targets.versions.availability import available
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.release import Release

_AFTER = "<.."


def release_named(name: str) -> Release:
    """Find a release by its asv id, by a prefix of that id, or by its version."""
    if re.fullmatch(r"[0-9a-f]{6,40}", name):
        for release in catalogue().releases:
            if release.id.startswith(name):
                return release
    with as_user_error():
        return catalogue().find(
            "latest" if name in ("HEAD", "main", "master") else name.removesuffix(" bridged")
        )


def _tag(release: Release) -> str:
    return f"{release.version} bridged" if is_bridged(release) else release.version


class ReleaseRepo(Repo):
    dvcs = "jaxperf"
    _default_branch = "latest"

    def __init__(self, url: str, mirror_path: str) -> None:
        # An exported comparison names its two sides, which need not be releases. asv hands us no config.
        with as_user_error():
            self._aliases: dict[str, Any] = read_config().get("jaxperf", {}).get("aliases", {})

    @classmethod
    def url_match(cls, url: str) -> bool:
        return url == "jax-releases"

    def pull(self) -> None:
        catalogue().refresh()

    def checkout(self, path: str, commit_hash: str) -> None:
        """A release has no source to check out."""

    def get_hash_from_name(self, name: str | None) -> str:
        for alias, side in self._aliases.items():
            if name in (alias, side["id"], side["label"]):
                return str(side["id"])
        return release_named(name or "latest").id

    def get_name_from_hash(self, commit: str) -> str | None:
        labels = {release.id: release for release in catalogue().releases}
        aliased = next((str(side["label"]) for side in self._aliases.values() if side["id"] == commit), None)
        return aliased or (_tag(labels[commit]) if commit in labels else None)

    def get_decorated_hash(self, commit: str, hash_length: int = 8) -> str:
        # `asv show` passes the name as it was typed, which would lose the mark of a bridge.
        return str(super().get_decorated_hash(self.get_hash_from_name(commit), hash_length))

    def get_hash_from_parent(self, name: str) -> str:
        releases = catalogue().releases
        position = releases.index(release_named(name))
        if position == 0:
            raise util.UserError(f"jax {releases[0].version} is the oldest release. Name both releases.")
        return releases[position - 1].id

    def get_date(self, hash: str) -> int:
        return timestamp(release_named(hash).date)

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(name)

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}{_AFTER}{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return self.get_range_spec(latest_result, branch or "latest")

    def get_hashes_from_range(self, range: str) -> list[str]:
        """Newest first. Unlike git's, A..B includes A: `asv find` needs it to name the release after it."""
        first, is_range, last = range.removesuffix("^!").replace(_AFTER, "..").partition("..")
        with as_user_error():
            if not is_range:
                listed = "," in first or first.lower() == "all"
                releases = catalogue().select(first) if listed else [release_named(first)]
            else:
                releases = catalogue().between(*(end and release_named(end).version for end in (first, last)))
                if _AFTER not in range:
                    releases = catalogue().only_available(releases)
        return [release.id for release in reversed(releases[1:] if _AFTER in range else releases)]

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return [release.id for release in reversed(catalogue().releases)]

    def get_new_branch_commits(self, branches: Iterable[str], existing: Collection[str]) -> list[str]:
        """Every release without a result. asv's own stops at the first that has one, and would miss a patch."""
        new = [release for release in catalogue().releases if release.id not in existing]
        return [release.id for release in reversed(available(new))]

    def get_tags(self) -> dict[str, str]:
        return {_tag(release): release.id for release in catalogue().releases}

    def get_revisions(self, commits: Collection[str]) -> dict[str, int]:
        oldest_first = reversed(self.get_branch_commits(None))
        return {commit: index for index, commit in enumerate(oldest_first) if commit in commits}
