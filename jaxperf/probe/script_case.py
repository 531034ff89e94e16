"""Runs a plain script once, unchanged, and splits its time into import, compilation and the rest."""

import runpy
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

from jaxperf.probe import identity, runtime
from jaxperf.probe.case import Case, Subject
from jaxperf.probe.timeline import Timeline


def _run(path: Path, arguments: tuple[str, ...]) -> None:
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.parent))
    try:
        # Its variables stay alive, so that we can wait for what it never blocked on.
        _variables = runpy.run_path(str(path), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    if jax := sys.modules.get("jax"):
        runtime.block(jax.live_arrays())


@cache
def _measure(path: Path, arguments: tuple[str, ...], timeline: Timeline) -> dict[str, float]:
    started = time.perf_counter()
    _run(path, arguments)
    seconds = timeline.split(started, time.perf_counter())
    # Only afterwards: the script may set flags that JAX reads as it starts.
    identity.verify()
    compilation = seconds["trace"] + seconds["lower"] + seconds["compile"]
    return {"import": seconds["import"], "compilation": compilation, "remaining": seconds["rest"]}


class ScriptCase(Case):
    def __init__(self, address: dict[str, Any], timeline: Timeline) -> None:
        self._script = Path(address["root"], address["file"]), tuple(address["arguments"])
        self._part: str = address["measure"]
        self._timeline = timeline

    def sample(self) -> float:
        return _measure(*self._script, self._timeline)[self._part]

    def subject(self) -> Subject:
        return Subject(lambda: _run(*self._script), tuple)
