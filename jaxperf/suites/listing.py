"""Turns a suite's files into cases, asking the sides where a file has to be run to tell its rows."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import digest, write_atomically
from jaxperf.forms.form import stem_of
from jaxperf.measure.worker import Crew, Side
from jaxperf.privacy import hidden_values, sealed
from jaxperf.probe.fingerprint import canonical
from jaxperf.probe.protocol import Address, Reply, Row
from jaxperf.progress import status
from jaxperf.records.model import BenchmarkInfo
from jaxperf.redact import public
from jaxperf.suites.case import Case, Listing
from jaxperf.suites.imports import own_files
from jaxperf.suites.suite import Entry, Suite

MAX_CASES = 5000
_IMPORT_TIMEOUT = 120.0


class _CaseMaker:
    def __init__(self, suite: Suite, entry: Entry, installed: Collection[str], on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self._suite, self._entry, self._installed = suite, entry, installed

    @cached_property
    def _file_version(self) -> str:
        source, address = self._entry.source, self._entry.address
        return digest([canonical(source.tree) if source else address["module"], address.get("arguments", [])])

    @cached_property
    def _imports(self) -> tuple[list[str], str | None]:
        """A hash of each of the user's files that this one imports, and when the last of them all changed."""
        source, form = self._entry.source, self._entry.form
        if not source:
            return [], None
        address: Address = {**self._entry.address, "root": str(self._suite.root)}
        files = own_files(
            source.path, source.tree, form.search_path(address), form.companions(address), self._installed
        )
        edited = datetime.fromtimestamp(max(path.stat().st_mtime for path in (source.path, *files)), UTC)
        hashes = sorted(digest(canonical(tree)) for tree in files.values() if tree.body)
        return hashes, edited.isoformat(timespec="milliseconds")

    def _with_inputs(self, info: BenchmarkInfo, row: Row) -> BenchmarkInfo:
        if row.get("versioned") or not self._entry.source:
            return replace(info, inputs="")
        hashes, edited = self._imports
        behind = canonical(self._entry.form.code_behind(self._entry.source, row))
        return replace(info, inputs=digest([hashes, behind]) if hashes or behind else "", edited=edited)

    def case(self, row: Row) -> Case:
        entry = self._entry
        version = row.get("version") or self._file_version
        description = row.get("description", "")
        if self._on_gpu and row["function"].endswith("peak_memory"):
            # Older records hold the host's memory under this name, and must not share its curve.
            version, description = digest([version, "device"]), description.replace("resident", "GPU")
        info = BenchmarkInfo(
            row["function"],
            row.get("unit", "seconds"),
            sealed(version) if hidden_values({}, entry.address.get("arguments", [])) else version,
            row.get("type", "time"),
            tuple(row.get("param_names", ())),
            tuple(row.get("params", ())),
            description,
            row.get("source", entry.source.text[:20_000] if entry.source else ""),
            row.get("study"),
            row.get("better"),
            row.get("floor"),
        )
        # A file can change JAX's configuration as it is imported, so only our own files share their workers.
        group = "" if self._suite.is_builtin else f"{stem_of(entry.address)} {row.get('group', '')}"
        return Case(
            self._with_inputs(info, row),
            {**entry.address, "row": row["row"]},
            info.name if row.get("fresh") else group,
            self._suite.timeout or row.get("timeout", entry.form.timeout),
            row.get("cache_key"),
            tuple(row.get("phases", ())),
            row.get("harnessed", False),
        )


def check_sides(sides: Sequence[Side]) -> None:
    with Crew(sides) as crew:
        _identify(crew, sides)


def _identify(crew: Crew, sides: Sequence[Side]) -> None:
    unproven = [
        index for index, side in enumerate(sides) if not (side.start_mark and side.start_mark.exists())
    ]
    for index, reply in crew.ask(unproven, _IMPORT_TIMEOUT, {"do": "identify"}).items():
        if "failed" in reply:
            info = sides[index].info
            raise BuildError(
                f"{'jax ' * (info.label == info.jax)}{info.label} does not start: {reply['failed'].rstrip('.')}. "
                "Check any --env settings; if the environment is damaged, `jaxperf cache prune --all` removes it."
            )
        if mark := sides[index].start_mark:
            with suppress(OSError):
                write_atomically(mark, "true")


def _discover(suite: Suite, entry: Entry, crew: Crew, sides: Sequence[Side]) -> list[Reply]:
    status(f"Listing the benchmarks of {entry.address['file']}")
    timeout = max(suite.timeout or entry.form.timeout, _IMPORT_TIMEOUT)

    def ask(workers: Crew) -> list[Reply]:
        return list(
            workers.ask(range(len(sides)), timeout, {"do": "discover", "address": entry.address}).values()
        )

    replies = [] if entry.form.discovery_runs_code else ask(crew)
    if replies and all("rows" in reply for reply in replies):
        return replies
    # In a process of its own, also for a file that failed: it may need to set a flag before JAX starts.
    with Crew(sides) as fresh:
        return ask(fresh)


def list_cases(suite: Suite, sides: Sequence[Side]) -> Listing:
    """List the benchmarks that any side has, after checking that every side starts."""
    cases: dict[str, Case] = {}
    reserve = set()
    broken = dict(suite.broken)
    installed = {name for side in sides for name in side.installed}
    with Crew(sides) as crew:
        _identify(crew, sides)
        for entry in suite.entries:
            replies: list[Reply] = (
                [{"rows": entry.rows}] if entry.rows else _discover(suite, entry, crew, sides)
            )
            if not any("rows" in reply for reply in replies) and (failed := replies[-1].get("failed")):
                broken[stem_of(entry.address)] = public(f"it cannot be imported: {failed}")
            maker = _CaseMaker(suite, entry, installed, any(side.info.device == "gpu" for side in sides))
            for row in (row for reply in replies for row in reply.get("rows", [])):
                key = json.dumps([row["function"], row.get("match", row.get("params"))])
                cases[key] = cases.get(key) or maker.case(row)
                reserve |= {key} if row.get("reserve") else set()
            if len(cases) > MAX_CASES:
                raise JaxperfError(
                    f"The suite has over {MAX_CASES} benchmarks. Name a part of it with --suite."
                )
    wanted = cases.keys() - reserve or reserve
    if not wanted and not broken:
        sought = "; ".join(dict.fromkeys(entry.form.looks_for for entry in suite.entries))
        raise JaxperfError(
            f"The suite holds no benchmarks that can run. jaxperf looked for: {sought}. --form chooses another reading."
        )
    return Listing([case for key, case in cases.items() if key in wanted], broken)
