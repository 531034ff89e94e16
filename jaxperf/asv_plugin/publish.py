"""`jaxperf publish`: writes our pages and asv's into a draft, which then replaces the site."""

from contextlib import nullcontext
from pathlib import Path

from jaxperf.asv_plugin.adopted import read_own_results
from jaxperf.asv_plugin.asv_pages import writing_asv_pages
from jaxperf.asv_plugin.stock import of_jax_releases, read_history
from jaxperf.dashboard.folder import SITE_MANIFEST, replacing, write_manifest
from jaxperf.dashboard.site import write_site
from jaxperf.errors import JaxperfError
from jaxperf.history.series import Series, load_history
from jaxperf.progress import status
from jaxperf.project import Project


def publish(results: Path, out: Path, commit_url: str = "", project: Project | None = None) -> list[Series]:
    """Write the site for `results`, which is only read, and return what it shows."""
    status(f"Reading {results}")
    own = project.asv_results if project else None
    history = load_history(results) if results.resolve() == own else read_history(results)
    if project and own:
        history += read_own_results(own, next(iter(project.branches), None))
    if not history:
        raise JaxperfError(
            f"There is no history in {results}. Measure some with `jaxperf run`, "
            "or name another folder with --results."
        )
    status(f"Writing {out}")
    with replacing(out, SITE_MANIFEST, results) as draft:
        for_asv = of_jax_releases(history)
        with writing_asv_pages(for_asv, draft, draft.parent) if for_asv else nullcontext():
            write_site(history, draft, commit_url, has_asv=bool(for_asv))
        write_manifest(draft, SITE_MANIFEST)
    return history
