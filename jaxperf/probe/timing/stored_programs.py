"""The list of the programs that one side has compiled during a command. Workers add to it, and jaxperf reads it."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Event = Literal["compiled", "confirmed", "refuted"]
_FILE = "programs.jsonl"


@dataclass
class StoredProgram:
    seconds: list[float] = field(default_factory=list)
    """How long each compilation of it took."""
    first_runs: set[str] = field(default_factory=set)
    """A hash of the arguments and the results of each freshly compiled copy's first run."""
    is_confirmed: bool = False
    """A loaded copy has repeated one of those runs, so later copies need no check."""
    is_refuted: bool = False
    """A loaded copy did not, so it is never loaded again."""


def add(folder: Path, name: str, event: Event, seconds: float = 0.0, first_run: str = "") -> None:
    with open(folder / _FILE, "ab", buffering=0) as stream:
        stream.write(b"\n" + json.dumps([name, event, seconds, first_run]).encode())


def read(folder: Path) -> dict[str, StoredProgram]:
    programs: dict[str, StoredProgram] = {}
    for line in (folder / _FILE).read_bytes().splitlines() if (folder / _FILE).exists() else ():
        with suppress(ValueError):  # A kill can cut a line short.
            name, event, seconds, first_run = json.loads(line)
            program = programs.setdefault(name, StoredProgram())
            if event == "compiled":
                program.seconds.append(seconds)
                program.first_runs.add(first_run)
            program.is_confirmed |= event == "confirmed"
            program.is_refuted |= event == "refuted"
    return programs
