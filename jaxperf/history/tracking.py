"""`run new` in a project: what it tracks, and whether anything can be missing since the last run."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jaxperf.files import cache_dir, digest, file_state, write_atomically
from jaxperf.history.sweep import Plan, Sweep
from jaxperf.measure.executor import Executor
from jaxperf.project import Project
from jaxperf.records import store
from jaxperf.search.axes import axis_spelled
from jaxperf.search.axes.jax_releases import TRACKED_RELEASES
from jaxperf.search.axes.tracked_branch import TRACKED_BRANCH
from jaxperf.targets.environments.shell import is_setting
from jaxperf.targets.reader import SpecReader


def tracked_axes(project: Project) -> list[str]:
    branches = [TRACKED_BRANCH + name for name in project.branches or ("",)]
    return branches * ("commits" in project.track) + [TRACKED_RELEASES] * ("releases" in project.track)


class Receipt:
    """Notes all that a finished run depended on. Reading years of records, and rehearsing, would take minutes."""

    def __init__(self, executor: Executor, axes: Sequence[str], plan: Plan) -> None:
        self._executor, self._axes = executor, axes
        question = [repr(replace(executor.options, time_limit=None)), axes, repr(plan), str(Path.cwd())]
        self._path = cache_dir() / "answers" / f"{digest([question, executor.machine.name])}.json"
        self._ends = [axis_spelled(axis, SpecReader(executor.options)) for axis in axes]

    def _state(self, paths: Iterable[str], variables: Iterable[str]) -> str:
        executor = self._executor
        records = [path.name for path in store.paths(Path(executor.options.results or "."))]
        suite = [entry.source.text for entry in executor.suite.entries if entry.source]
        ends = [(axis.names[-1], [extra.built for extra in axis.specs[-1].extras]) for axis in self._ends]
        read = {name: os.environ.get(name) for name in (*variables, *filter(is_setting, os.environ))}
        return digest([records, suite, ends, list(map(file_state, paths)), read])

    def holds(self) -> bool:
        with suppress(OSError, ValueError):
            paths, variables, state = json.loads(self._path.read_bytes())
            return bool(state == self._state(paths, variables))
        return False

    def write(self, sweeps: Sequence[Sweep]) -> None:
        if any(sweep.open or sweep.problems or sweep.unchecked or sweep.plan.again for sweep in sweeps):
            return
        uses = [sweep.footprint for sweep in sweeps]
        paths = sorted(
            {path for one in uses for path in one["code"] | one["listed"] | one["sought"] | one.data()}
        )
        variables = sorted({name for one in uses for name in one.variables})
        with suppress(OSError):
            write_atomically(self._path, json.dumps([paths, variables, self._state(paths, variables)]))
