"""Reads the results that an adopted project's own asv has measured, by commit. They are never changed."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv import util

from jaxperf.asv_plugin import result_files
from jaxperf.asv_plugin.stock import StockRun, StockSeries, empty_series, entry_of, pass_over
from jaxperf.errors import JaxperfError
from jaxperf.history.branches import branches
from jaxperf.history.series import Series, on_branch
from jaxperf.privacy import shown_settings
from jaxperf.records.ancestry import NAME_LENGTH
from jaxperf.records.model import AxisInfo, TargetInfo
from jaxperf.redact import public
from jaxperf.targets.revisions.log import ancestry_of
from jaxperf.targets.revisions.sides import ProjectAt, folders_up_from
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.versions.commits import Commit, Repository


def _shown_name(header: Mapping[str, Any]) -> str:
    """asv names an environment after its interpreter's whole path, its requirements and its variables' values."""
    name, variables = str(header["env_name"]), {key: str(text) for key, text in header["env_vars"].items()}
    needs = [str(part) for pair in (header.get("requirements") or {}).items() for part in pair if part]
    shown = {text: public(text) for text in (str(header.get("python") or ""), *needs)}
    shown |= {key + variables[key]: key + text for key, text in shown_settings(variables).items()}
    for text in sorted(shown, key=len, reverse=True):
        if shown[text] != text:
            name = name.replace(util.sanitize_filename(text), shown[text])
    # Where the result does not give the path, its name still has it, with underscores for slashes.
    return re.sub(r"^existing-py_.*_(?=(python|pypy)[\d.]*t?(-|$))", "existing-py", name)


def read_own_results(results: Path, branch: str | None) -> list[Series]:
    """Return a series for each machine, asv environment and line of commits."""
    if not (hashes := {path.name[:8] for path in results.glob("*/*-*.json")}):
        return []
    if not (repository := Repository.around(Path.cwd())):
        raise JaxperfError(
            f"Only git can put the commits of {results} in order. Publish from a clone of the project."
        )
    package = ProjectAt(Tree(repository.path), folders_up_from(repository.path, results)).name
    known = ancestry_of(package, repository, branch, (Commit(repository, one) for one in hashes))
    ranks = {name: rank for rank, name in enumerate(reversed(known.commits))}
    listing, filled = result_files.load_listing(results, pass_over), {}
    namesakes = Counter[str]()
    files = (file for _, file in result_files.load_result_files(results, pass_over))
    for file in sorted(files, key=lambda file: file.header["env_name"]):
        machine, commit = file.header["params"], file.header["commit_hash"]
        if (key := (machine["machine"], file.header["env_name"])) not in filled:
            series = empty_series(machine, "cpu", "default")
            series.key = replace(series.key, axis=AxisInfo(package, "commit", "git:"), setup=key[1])
            title = f"{key[0]} asv {_shown_name(file.header)}"
            namesakes[title] += 1
            title += f" #{namesakes[title]}" if namesakes[title] > 1 else ""
            filled[key] = StockSeries(replace(series, name=title))
        name, needs = commit[:NAME_LENGTH], file.header.get("requirements") or {}
        jax, jaxlib = (
            public(str(needs.get(one) or needs.get(f"pip+{one}") or "")) for one in ("jax", "jaxlib")
        )
        day = known.commits[name].date if name in known.commits else None
        python = public(str(file.header.get("python") or ""))
        target = TargetInfo(
            name, jax, jaxlib, python, release=name, date=day, commit=commit, rank=ranks.get(name, 0)
        )
        for function, row in file.rows.items():
            filled[key].add(StockRun(function, target, machine, row), entry_of(function, listing))
    return [
        on_branch(series, line, known)
        for one in filled.values()
        for line in branches(one.series.releases, known)
        if (series := one.finished(set(line.commits))).curves
    ]
