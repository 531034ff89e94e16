"""`jaxperf publish`: asv's own publish, run on a fresh export and into a draft, where it can harm nothing."""

from collections.abc import Collection, Sequence
from pathlib import Path

from asv.commands.publish import Publish
from asv.config import Config

from jaxperf.asv_plugin import publisher  # noqa: F401  (asv finds publishers by their base class)
from jaxperf.asv_plugin.export import UNDATED, export_afresh
from jaxperf.asv_plugin.repo import ReleaseRepo
from jaxperf.asv_plugin.result_files import timestamp
from jaxperf.asv_plugin.stock import of_jax_releases, read_history
from jaxperf.dashboard.folder import SITE_MANIFEST, replacing, write_manifest
from jaxperf.dashboard.site import write_site
from jaxperf.errors import JaxperfError
from jaxperf.progress import status
from jaxperf.records.history import Series, in_order
from jaxperf.versions.release import release_id


class HistoryRepo(ReleaseRepo):
    """Only the releases that were measured, as their records describe them. It never asks the index."""

    dvcs = "jaxperf-history"

    def __init__(self, url: Sequence[Series], mirror_path: str) -> None:
        targets = {release: target for series in url for release, target in series.releases.items()}
        self._targets = {release_id(release): target for release, target in in_order(targets).items()}

    def get_date(self, hash: str) -> int:
        return timestamp(self._targets[hash].date or UNDATED)

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return list(reversed(self._targets))

    def get_hashes_from_range(self, range: str) -> list[str]:
        commits = self.get_branch_commits(None)
        return commits[commits.index(range[-40:]) : commits.index(range[:40])]

    def get_tags(self) -> dict[str, str]:
        return {f"{t.release}{' bridged' * t.bridged}": commit for commit, t in self._targets.items()}

    def get_revisions(self, commits: Collection[str]) -> dict[str, int]:
        return {commit: index for index, commit in enumerate(self._targets) if commit in commits}


def publish(results: Path, out: Path, commit_url: str = "") -> list[Series]:
    """Write the site for `results`, which is only read, and return what it shows."""
    status(f"Reading {results}")
    history = read_history(results)
    if not history:
        raise JaxperfError(
            f"There is no history in {results}. Measure some with `jaxperf run VERSIONS`, "
            "or name another folder with --results."
        )
    status(f"Writing {out}")
    with replacing(out, SITE_MANIFEST, results) as draft:
        if not (for_asv := of_jax_releases(history)):
            write_site(history, draft, commit_url)
            write_manifest(draft, SITE_MANIFEST)
            return history
        exported = draft.with_name("results")
        export_afresh(for_asv, exported)
        settings = {
            "project": "jax",
            "project_url": "index.html",
            "repo": for_asv,
            "dvcs": HistoryRepo.dvcs,
            "branches": ["latest"],
            "results_dir": str(exported),
            "html_dir": str(draft),
            "jaxperf_history": history,
            "jaxperf_commit_url": commit_url,
        }
        Publish.run(Config.from_json(settings), pull=False)
    return history
