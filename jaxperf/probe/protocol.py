"""What jaxperf and its workers say to each other. Both worlds import these types."""

import os
import stat
from typing import Any, Literal, Required, TypedDict

PROGRAMS = "JAXPERF_PROGRAMS"
"""Names a folder for compiled programs, which only one side uses."""
OPTIONS = "JAXPERF_OPTIONS"
CHECKS = "JAXPERF_CHECKS"
"""Under stock asv: how many earlier rounds have set the benchmark up on this release."""
VIEW = "JAXPERF_VIEW"
"""Holds the `Layout` of a worker's private view, as JSON."""
KEPT_FLAGS = "JAXPERF_KEPT_FLAGS"
"""The XLA flags that were asked for, which hold even if the program sets its own."""
REHEARSAL = "JAXPERF_REHEARSAL"
"""In a rehearsed process and its children: the file for what they are seen to use."""
ONE_BLAS_THREAD = "JAXPERF_ONE_BLAS_THREAD"
"""Set where OPENBLAS_NUM_THREADS is our default, and not the user's choice."""
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")
"""OpenBLAS takes the first of these that is set."""
LATE_VARIABLES = (CHECKS, "XLA_FLAGS", OPTIONS, "JAXPERF_SCRATCH", PROGRAMS, KEPT_FLAGS, VIEW, "TMPDIR")
"""Nothing reads these while JAX is imported, so the forks of one parent may differ in them."""
NEEDS_OWN_PROCESS = 97
"""The exit status of a fork whose program must start in a new interpreter."""


class Layout(TypedDict):
    folders: list[str]
    """The real folders that the view covers. None lies within another."""
    shared: list[str]
    """Folders of ours that stay real, even within those."""
    place: str
    """Takes the process's changes. In a mirror, each real path stands under it in full."""
    is_mirror: bool


Use = Literal[
    "code", "read", "incidental", "sought", "listed", "written", "made", "beyond", "variable", "server"
]
"""How a rehearsed program used something. `suites/footprint.py` says what each means."""
Sighting = tuple[Use, str, str | None]
"""A use, the path or name, and for a path that was read, sought or listed, its stamp beforehand."""


def stamp_of(path: str | os.PathLike[str], listed: bool = False) -> str | None:
    """Return a text that changes when the file does, or None if there is none. A folder's is empty unless `listed`."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return "" if stat.S_ISDIR(found.st_mode) and not listed else f"{found.st_size} {found.st_mtime_ns}"


class Question(TypedDict, total=False):
    about: Required[Literal["phase", "profile", "texts", "lines", "recompilations", "program"]]
    method: str
    """For lines: python, running or compiling. For a program: compiled, calls or tracing."""
    cold: bool
    """It is about a first call."""
    phase: str
    phases: list[str]
    """All phases that this process will be asked for."""
    mean_of: int
    """Average each phase over this many calls, because the change is in a cost that few calls pay."""


class Address(TypedDict, total=False):
    """Tells a worker which code to run."""

    form: Required[str]
    file: Required[str]
    """Relative to the root. It is empty for a module that only the measured environment has."""
    root: str
    """The suite's folder. The executor adds it, so that a trial holds no absolute path."""
    module: str
    """The file's dotted name, where it must run as a part of its package."""
    part: str
    """What follows the colon in `file.py:function` or `file.py::test`."""
    arguments: list[str]
    content: Any
    """Whatever the form has already read from the file."""
    row: Any
    """Which of the file's rows is meant, in the form's own terms."""
    checks: int
    """How many earlier processes have set this row up on this side, and so could check its result."""
    rehearse: bool
    """Watch what the program uses, from this request to the end of the process."""
    question: Question
    """Set by `explain` and `reduce`, which take the code apart and do not time it whole."""


class Row(TypedDict, total=False):
    """One benchmark that a form found in a file."""

    function: Required[str]
    row: Required[Any]
    params: list[str]
    param_names: list[str]
    unit: str
    type: str
    version: str
    """By default, a hash of the whole file."""
    versioned: bool
    """Its version already covers all that it depends on, or the user chose it."""
    description: str
    source: str
    study: str | None
    better: Literal["higher", "lower"] | None
    floor: float
    match: Any
    """Rows of one function with equal `match` are the same benchmark, however each side prints them."""
    group: str
    """Rows of one file and group share a process."""
    fresh: bool
    """It needs a process to itself."""
    harnessed: bool
    """It is built on our harness, whose workloads keep no state between calls."""
    exact: bool
    """It is a count that does not depend on chance."""
    reserve: bool
    """It counts only if the suite has no other rows."""
    timeout: float
    cache_key: str | None
    phases: list[str]
    """The phases that its value is made of, if they are not those of a call."""


class Turn(TypedDict, total=False):
    """One side's turn at a benchmark."""

    value: Required[float]
    """The time of a typical call, or the benchmark's one value."""
    whole: float
    """For a part of a script: the time of the whole script."""
    batches: list[tuple[int, float]]
    """The calls and the seconds of each batch. This and the rest are sent only during a watch."""
    cpu: float
    queued: float
    """Seconds for which the process's threads were ready to run, and had no core."""
    resident: int


ArraySummary = tuple[str, list[float]]
"""An array's type and shape; then its mean size, and a sample of its values."""
Summary = dict[str, ArraySummary]
"""A result's arrays, by their places in it."""


class Facts(TypedDict, total=False):
    """What a benchmark has to say besides its numbers."""

    notes: list[str]
    values: Summary
    finite: bool
    """Whether its result is free of inf and nan."""
    shows_output: bool


class Cost(TypedDict):
    calls: float
    seconds: float
    own: float
    """The part of its seconds that no Python function below it took."""


class CompilerTexts(TypedDict):
    jaxpr: str
    stablehlo: str
    hlo: str
    temporary_bytes: int | None


class LineCost(TypedDict):
    path: list[tuple[str, int]]
    """The file and line of each compiled loop around it, and then its own."""
    source: str
    seconds: float
    trips: int
    """For a compiled loop: its passes in one call of the benchmark."""


class Recompilation(TypedDict):
    at: LineCost
    function: str
    each_call: float
    types: list[str]
    """The last two sets of argument types that it was compiled for, or the only one."""


class Findings(TypedDict, total=False):
    """The answer to a `Question`."""

    problem: str
    profile: dict[str, Cost]
    trace: str
    """The profiler's trace, as JSON."""
    texts: CompilerTexts
    lines: list[LineCost]
    recompilations: list[Recompilation]
    program: Any
    """What `explain/reduction` reads."""


class Request(TypedDict, total=False):
    do: Required[Literal["identify", "discover", "setup_cache", "load", "sample", "finish"]]
    address: Address
    core: int | None
    calls: int | None
    """During a watch: exactly how many calls to make."""
    sightings: str
    """With the first request of a rehearsal: the file for what is seen."""
    folders: list[str]
    """With that request too: the user's folders."""


class ForkRequest(TypedDict):
    arguments: list[str]
    variables: dict[str, str]
    cwd: str
    group: int
    """The process group to join."""


class Reply(TypedDict, total=False):
    seconds: float
    failed: str
    skipped: str
    in_full: str
    """The same with the program's own message, which is for the terminal only."""
    seen: list[Sighting]
    """In a rehearsal: what the program has used since the last reply."""
    importing: float
    """In answer to `discover`: the part of its seconds that went on imports."""
    limit: float
    """The time limit that the worker ran past."""
    rows: list[Row]
    once: bool
    """In answer to `load`: this process can give only one sample."""
    turn: Turn
    core: int | None
    facts: Facts
    findings: Findings
