"""Runs asv's benchmark processes as forks, so that a round imports JAX once, not once for each benchmark."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from asv import util

from jaxperf.measure.parents import Parents
from jaxperf.measure.workers import Lineage
from jaxperf.probe.protocol import CHECKS, NEEDS_OWN_PROCESS

LAUNCHER = "jaxperf.probe.under_asv"
# Two for each side of `asv continuous`, as benchmarks differ in their number of rounds.
_PARENTS_KEPT = 4


class Forks:
    def __init__(self) -> None:
        self._parents = Parents(LAUNCHER, _PARENTS_KEPT)
        self._rounds: Counter[tuple[Path, str]] = Counter()
        self._unforkable: set[tuple[Path, str]] = set()

    def run(
        self, python: Path, variables: Mapping[str, str], arguments: Sequence[str], cwd: str, timeout: float
    ) -> tuple[str, str, int] | None:
        """What asv's `run` command printed, and its exit status. None if it needs a new interpreter."""
        _script, _command, _folder, name, *_ = arguments
        if (python, name) in self._unforkable:
            return None
        number = self._rounds[python, name]
        self._rounds[python, name] += 1
        self._parents.start(python, variables, Lineage("", number))
        variables = {**variables, CHECKS: str(number)}
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            fork = self._parents.fork(
                python, variables, Lineage("", number), output.fileno(), arguments=arguments, cwd=cwd
            )
            try:
                code = fork.poll(timeout)
            finally:
                fork.kill()
            self._parents.rest()
            output.seek(0)
            if code != NEEDS_OWN_PROCESS:
                return output.read(), "", util.TIMEOUT_RETCODE if code is None else code
        self._unforkable.add((python, name))
        return None

    def close(self) -> None:
        self._parents.close()
