"""Turns a suite's files into cases, asking the sides where a file has to be run to tell its rows."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

from jaxperf.errors import JaxperfError
from jaxperf.files import digest
from jaxperf.privacy import hidden_values, sealed
from jaxperf.probe.fingerprint import canonical
from jaxperf.probe.forms.form import stem_of
from jaxperf.probe.forms.program import ProgramForm
from jaxperf.probe.protocol import Reply, Row
from jaxperf.probe.timing.statements import MAX_ROWS
from jaxperf.records.model import BenchmarkInfo
from jaxperf.redact import public
from jaxperf.suites.case import Case, Listing
from jaxperf.suites.outline import outline_rows
from jaxperf.suites.suite import Suite, SuiteFile

MAX_CASES = 5000
# A case takes each of its fields from the row's key of the same name, except for those that it must translate.
_COPIED_FIELDS = {field.name for field in fields(Case)} - {"group", "timeout", "needs", "rides_with"}


class _CaseMaker:
    def __init__(self, suite: Suite, entry: SuiteFile, on_gpu: bool) -> None:
        self._suite, self._entry, self._on_gpu = suite, entry, on_gpu

    @cached_property
    def _file_version(self) -> str:
        source, address = self._entry.source, self._entry.address
        return digest([canonical(source.tree) if source else address["module"], address.get("arguments", [])])

    def info(self, row: Row) -> BenchmarkInfo:
        entry = self._entry
        version = row.get("version") or self._file_version
        version = digest([version, row["variant"]]) if "variant" in row else version
        description = row.get("description", "")
        is_of_the_device = self._on_gpu and row["function"].endswith("peak_memory")
        is_a_peak = row.get("type") == "peakmemory" or (
            row.get("harnessed", False) and row["function"].endswith(".track_peak_memory")
        )
        if is_of_the_device:
            # Older records hold the host's memory under this name, and must not share its curve.
            version, description = digest([version, "device"]), description.replace("resident", "GPU")
        return BenchmarkInfo(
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
            inputs="",
            exact=row.get("exact", False),
            without_libraries=is_a_peak and not is_of_the_device,
        )

    def _group(self, name: str) -> str:
        """A file can change JAX's configuration as it is imported, so only our own files share their workers."""
        return "" if self._suite.is_builtin else f"{stem_of(self._entry.address)} {name}"

    def case(self, row: Row, info: BenchmarkInfo, earlier: Mapping[str, Case]) -> Case:
        entry = self._entry
        copied: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in row.items()
            if name in _COPIED_FIELDS
        }
        return Case(
            info,
            {**entry.address, "row": row["row"]},
            info.name if row.get("fresh") else self._group(row.get("group", "")),
            self._suite.timeout or row.get("timeout", entry.form.timeout),
            needs=tuple(earlier[name] for name in row.get("needs", ())),
            rides_with=self._group(row["rides_with"]) if row.get("rides_with") else "",
            **copied,
        )


def list_cases(
    suite: Suite,
    discover: Callable[[SuiteFile], Sequence[Reply]] = lambda entry: (),
    masked: Callable[[Sequence[BenchmarkInfo]], Sequence[BenchmarkInfo]] = list,
    on_gpu: bool = False,
) -> Listing:
    """List the benchmarks that any side has. `discover` asks the sides, and `masked` hides private values."""
    found: dict[str, tuple[_CaseMaker, SuiteFile, Row]] = {}
    broken = dict(suite.broken)
    for entry in suite.entries:
        replies: Sequence[Reply] = [{"rows": entry.rows}] if entry.rows else discover(entry)
        rows = [row for reply in replies for row in reply.get("rows", [])]
        if isinstance(entry.form, ProgramForm) and not entry.rows:
            rows += outline_rows(entry.address, replies)
        elif not any("rows" in reply for reply in replies) and (failed := replies[-1].get("failed")):
            broken[stem_of(entry.address)] = public(f"{entry.form.listing_failure}: {failed}")
        maker = _CaseMaker(suite, entry, on_gpu)
        if sum(row.get("group") == "statements" for row in replies[-1].get("rows", [])) > MAX_ROWS:
            raise JaxperfError(
                f"It times over {MAX_ROWS:,} statements. Time fewer, or a script whole with --form script."
            )
        for row in rows:
            found.setdefault(
                json.dumps([row["function"], row.get("match", row.get("params"))]), (maker, entry, row)
            )
        if len(found) > MAX_CASES:
            raise JaxperfError(f"The suite has over {MAX_CASES} benchmarks. Name a part of it with --suite.")
    wanted = [item for item in found.values() if not item[2].get("reserve")] or list(found.values())
    if not wanted and not broken:
        sought = "; ".join(dict.fromkeys(entry.form.looks_for for entry in suite.entries))
        raise JaxperfError(
            f"The suite holds no benchmarks that can run. jaxperf looked for: {sought}. --form chooses another reading."
        )
    listing, by_function = Listing(broken=broken), dict[str, Case]()
    for (maker, entry, row), info in zip(
        wanted, masked([maker.info(row) for maker, _, row in wanted]), strict=True
    ):
        by_function[row["function"]] = case = maker.case(row, info, by_function)
        listing.cases.append(case)
        listing.origins[info.name] = entry, row
    return listing
