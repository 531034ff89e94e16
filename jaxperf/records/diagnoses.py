"""What `run --explain` found out about a regression. Each is a file of its own beside the records."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from jaxperf.records import store
from jaxperf.records.model import Machine, SeriesKey

_KIND = "diagnosis"


@dataclass(frozen=True)
class Workaround:
    setting: str
    """As the user would write it."""
    variable: str
    change: str
    ratio: float | None
    """Head with the setting, over base."""
    gain: float | None
    """Head with the setting, over head without it."""
    value: str = ""
    """What `--env` must give the variable."""
    undoes: bool = True
    """It turns `change` off. Otherwise it chooses it."""
    works_up_to: str | None = None
    """The last point in which it was measured to work. None if it was tried only where the regression came."""

    @property
    def words(self) -> str:
        return f"{self.line} {'turns off' if self.undoes else 'chooses'} {self.change}"

    @property
    def line(self) -> str:
        return f"XLA_FLAGS={self.setting}" if self.variable == "XLA_FLAGS" else self.setting


@dataclass(frozen=True)
class Reproduction:
    """A file of plain JAX, which was found slower on `release` than before the regression."""

    source: str
    is_first_call: bool
    release: str
    ratio: float | None
    has_made_up_constants: bool = False
    """False for an older file, and for one that was made with `--public all`."""


@dataclass(frozen=True)
class Diagnosis:
    series: SeriesKey
    benchmark: str
    version: str
    before: str
    after: str
    created: str
    machine: Machine
    phase: str | None = None
    cause: str | None = None
    commit: str | None = None
    detail: str = ""
    """More on the cause, and why there is no phase where there is none."""
    workarounds: tuple[Workaround, ...] = ()
    xla_range: tuple[str, str] | None = None
    reproduction: Reproduction | None = None
    followed_to: str | None = None
    """The last point with the regression, when its ways round and its reproducer were last tried."""


_FILE = TypeAdapter(Diagnosis)


def save(diagnosis: Diagnosis, results: Path) -> None:
    store.save_content(_FILE.dump_json(diagnosis), diagnosis.created, _KIND, results)


def load_all(results: Path) -> list[Diagnosis]:
    return store.load_beside(results, _KIND, _FILE, "`run --explain` makes it again")
