"""Takes private values out of all that a worker says, before anything can store or print it."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from jaxperf.measure.worker import Lineage, Link, Side
from jaxperf.options import Options
from jaxperf.privacy import Scrubber, hidden_values, with_secret_names
from jaxperf.probe.protocol import Reply, Request
from jaxperf.records.model import TargetInfo
from jaxperf.specs.spec import Spec


@dataclass(frozen=True)
class _DiscreetLink:
    link: Link
    scrub: Scrubber

    @property
    def alive(self) -> bool:
        return self.link.alive

    def send(self, request: Request) -> None:
        self.link.send(request)

    def receive(self, timeout: float) -> Reply:
        reply = self.link.receive(timeout)
        for key in ("failed", "skipped", "trace_problem"):
            if key in reply:
                reply[key] = self.scrub(reply[key])
        if notes := reply.get("facts", {}).get("notes"):
            notes[:] = map(self.scrub, notes)
        for recompilation in reply.get("recompilations", ()):
            recompilation["types"] = list(map(self.scrub, recompilation["types"]))
        return reply

    def close(self) -> str:
        return self.scrub(self.link.close())


@dataclass(frozen=True)
class _DiscreetSide:
    side: Side
    scrub: Scrubber

    @property
    def info(self) -> TargetInfo:
        return self.side.info

    @property
    def installed(self) -> Collection[str]:
        return self.side.installed

    @property
    def start_mark(self) -> Path | None:
        return self.side.start_mark

    def start(self, lineage: Lineage | None) -> Link:
        return _DiscreetLink(self.side.start(lineage), self.scrub)


def discreet(side: Side, spec: Spec, options: Options) -> Side:
    settings = with_secret_names(os.environ) | dict(spec.variables)
    values = hidden_values(settings, options.script_args, options.public)
    return _DiscreetSide(side, Scrubber(values)) if values else side
