"""Runs asv's own publish in a process group of its own, as its pool of workers does not survive Ctrl-C cleanly."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from asv.commands.publish import Publish
from asv.config import Config
from pydantic import TypeAdapter

from jaxperf.asv_plugin import publisher  # noqa: F401  (asv finds publishers by their base class)
from jaxperf.asv_plugin.export import UNDATED, export_afresh
from jaxperf.asv_plugin.repo import ReleaseRepo
from jaxperf.asv_plugin.result_files import timestamp
from jaxperf.dashboard.addresses import releases_address
from jaxperf.errors import JaxperfError
from jaxperf.history.series import Series, in_order
from jaxperf.processes import ProcessGroup
from jaxperf.records.model import TargetInfo
from jaxperf.targets.versions.release import release_id

_RELEASES = TypeAdapter(list[TargetInfo])


class HistoryRepo(ReleaseRepo):
    """Only the releases that were measured, as their records describe them. It never asks the index."""

    dvcs = "jaxperf-history"

    def __init__(self, url: Sequence[TargetInfo], mirror_path: str) -> None:
        self._targets = {release_id(target.release or ""): target for target in url}

    def get_date(self, hash: str) -> int:
        return timestamp(self._targets[hash].date or UNDATED)

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return list(reversed(self._targets))

    def get_hashes_from_range(self, range: str) -> list[str]:
        commits = self.get_branch_commits(None)
        return commits[commits.index(range[-40:]) : commits.index(range[:40])]

    def get_tags(self) -> dict[str, str]:
        return {f"{t.release}{' bridged' * t.bridged}": commit for commit, t in self._targets.items()}


@contextmanager
def writing_asv_pages(history: Sequence[Series], out: Path, scratch: Path) -> Iterator[None]:
    """asv works while the block runs. Its files then join those in `out`, with its front page as asv.html."""
    export_afresh(history, scratch / "results")
    targets = in_order({name: target for series in history for name, target in series.releases.items()})
    (scratch / "releases").write_bytes(_RELEASES.dump_json(list(targets.values())))
    with (scratch / "printed").open("w+", errors="replace") as printed:
        group = ProcessGroup(
            [sys.executable, "-P", "-m", __name__, scratch, releases_address(history)],
            stdout=printed,
            stderr=subprocess.STDOUT,
        )
        try:
            yield
            failed = group.process.wait()
        finally:
            group.kill()
        if failed:
            printed.seek(0)
            raise JaxperfError(
                f"asv could not write its pages, so the site is as it was. asv said:\n{printed.read()[-2000:]}"
            )
    for path in (scratch / "html").iterdir():
        path.rename(out / ("asv.html" if path.name == "index.html" else path.name))


def _publish(scratch: Path, releases_page: str) -> None:
    settings = {
        "project": "jax",
        "show_commit_url": releases_page,
        "project_url": "index.html",
        "repo": _RELEASES.validate_json((scratch / "releases").read_bytes()),
        "dvcs": HistoryRepo.dvcs,
        "branches": ["latest"],
        "results_dir": str(scratch / "results"),
        "html_dir": str(scratch / "html"),
        "jaxperf_dashboard": False,
    }
    Publish.run(Config.from_json(settings), pull=False)


if __name__ == "__main__":
    _publish(Path(sys.argv[1]), sys.argv[2])
