"""What to measure and how: the options that all four measuring commands share."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.stats.verdicts import PAIRS_FOR_CHANGE, Rule


def check_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise JaxperfError(f"{name!r} cannot name a variable. For a flag, write XLA_FLAGS=--flag=value.")
        # XLA stops reading at a word without a dash, and says nothing.
        if name == "XLA_FLAGS" and value.strip() and not value.strip().startswith("--"):
            raise JaxperfError(f"XLA would ignore {value!r}. Start each flag with two dashes.")


@dataclass(frozen=True, kw_only=True)
class Options:
    suite: str | Path | None = None
    """A folder, a file or `file.py:function`. None is the built-in suite."""
    bench: str | Sequence[str] = ()
    script_args: Sequence[str] = ()
    form: str | None = None
    extras: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    device: str = "cpu"
    size: str = "default"
    threshold: float = Rule.threshold
    max_pairs: int = Rule.max_pairs
    budget: float = 60.0
    timeout: float | None = None
    jax_repo: str | None = None
    nightly_index: str | None = None
    machine: str | None = None
    results: str | Path | None = None
    """Where records are kept. With None, a comparison keeps none."""

    def __post_init__(self) -> None:
        if not 1 < self.threshold < math.inf:
            raise JaxperfError(f"The threshold is a ratio above 1, not {self.threshold}. Write 1.1 for 10%.")
        if self.max_pairs < PAIRS_FOR_CHANGE:
            raise JaxperfError(f"A verdict can need {PAIRS_FOR_CHANGE} pairs. Raise --max-pairs.")
        if not (self.budget >= 0 and (self.timeout is None or self.timeout > 0)):
            raise JaxperfError("--budget and --timeout are seconds. Give a positive number.")
        if self.device not in ("cpu", "gpu") or self.size not in ("default", "full"):
            raise JaxperfError("The device is cpu or gpu, and the size is default or full.")
        if isinstance(self.extras, str):
            raise JaxperfError(f"extras is a list of requirements. Write [{self.extras!r}].")
        check_variables(self.env)

    @property
    def patterns(self) -> list[str]:
        return [self.bench] if isinstance(self.bench, str) else list(self.bench)
