"""Takes private values out of all that a worker says, and sends a program's own messages to the terminal alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxperf.measure.workers import Lineage, Link, Side
from jaxperf.options import Options
from jaxperf.privacy import Scrubber, hidden_values, with_secret_names
from jaxperf.probe.protocol import Reply, Request
from jaxperf.progress import log
from jaxperf.records.masking import masked_benchmarks
from jaxperf.records.model import BenchmarkInfo, TargetInfo
from jaxperf.targets.environments.shell import is_input
from jaxperf.targets.spec import Spec

_WORDS = (
    "failed",
    "skipped",
    "in_full",
    "trace_problem",
    "trace",
    "texts",
    "profile",
    "recompilations",
    "lines",
)


class Secrets:
    """The values that one command hides: those that it was given, and those that the program reads from the shell."""

    def __init__(self, options: Options, shell: Mapping[str, str]) -> None:
        self._options, self._shell = options, shell
        self._values: set[str] = set()
        self._said: set[str] = set()
        self.scrub = Scrubber(())
        self.hide(with_secret_names(shell))

    def hide(self, variables: Mapping[str, str]) -> None:
        if new := hidden_values(variables, self._options.script_args, self._options.public) - self._values:
            self._values |= new
            self.scrub = Scrubber(self._values)

    def masked(self, benchmarks: Sequence[BenchmarkInfo]) -> list[BenchmarkInfo]:
        return masked_benchmarks(benchmarks, self.scrub)

    def _scrubbed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key == "path" else self._scrubbed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._scrubbed, value))
        return self.scrub(value) if isinstance(value, str) else value

    def clean(self, reply: Any, speaker: str | None) -> None:
        """Make a reply fit to be stored. `speaker` names the side, and is None unless it runs the user's code."""
        read = {name for use, name, _ in reply.get("seen", ()) if use == "variable" and is_input(name)}
        # A path in an error is worth more than its secrecy, and records keep only its last part.
        self.hide({name: value for name, value in self._shell.items() if name in read and value[:1] != "/"})
        if self._values:
            reply.update({key: self._scrubbed(reply[key]) for key in _WORDS if key in reply})
            if facts := reply.get("facts"):
                facts["notes"] = self._scrubbed(facts.get("notes", []))
        if not (message := reply.pop("in_full", "")):
            return
        if speaker is None:
            reply[next(key for key in _WORDS if key in reply)] = message
        elif message not in self._said:
            self._said.add(message)
            log.info(f"{speaker} {'skips' if 'skipped' in reply else 'fails'}: {message}")


@dataclass
class _ScrubbedLink:
    link: Link
    secrets: Secrets
    speaker: str | None
    _runs_the_program: bool = False

    @property
    def alive(self) -> bool:
        return self.link.alive

    def send(self, request: Request) -> None:
        self._runs_the_program |= "address" in request
        self.link.send(request)

    def receive(self, timeout: float) -> Reply:
        self.secrets.clean(
            reply := self.link.receive(timeout), self.speaker if self._runs_the_program else None
        )
        return reply

    def close(self) -> str:
        return self.secrets.scrub(self.link.close())


@dataclass(frozen=True)
class _ScrubbedSide:
    side: Side
    secrets: Secrets
    is_builtin: bool

    @property
    def info(self) -> TargetInfo:
        return self.side.info

    @property
    def start_mark(self) -> Path | None:
        return self.side.start_mark

    def start(self, lineage: Lineage | None) -> Link:
        speaker = None if self.is_builtin else f"On {self.info.label} it"
        return _ScrubbedLink(self.side.start(lineage), self.secrets, speaker)


def scrubbed_side(side: Side, spec: Spec, secrets: Secrets, is_builtin: bool) -> Side:
    """The built-in benchmarks' messages are ours or JAX's, so they may be stored."""
    secrets.hide(spec.variables)
    return _ScrubbedSide(side, secrets, is_builtin)
