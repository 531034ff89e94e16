"""What jaxperf and its workers say to each other. Both worlds import these types."""

import os
import stat
from typing import Any, Literal, Required, TypedDict

from jaxperf.probe.account.facts import Account
from jaxperf.probe.witness.facts import Testimony, Watchlist

PROGRAMS = "JAXPERF_PROGRAMS"
"""Names a folder for compiled programs, which only one side uses."""
OPTIONS = "JAXPERF_OPTIONS"
CHECKS = "JAXPERF_CHECKS"
"""Under stock asv: how many earlier rounds have set the benchmark up on this release."""
VIEW = "JAXPERF_VIEW"
"""Holds the `Layout` of a worker's private view, as JSON."""
KEPT_FLAGS = "JAXPERF_KEPT_FLAGS"
"""The XLA flags that were asked for, which hold even if the program sets its own."""
EDITS = "JAXPERF_EDITS"
"""Names a folder with the files in which a side differs from the user's real ones."""
REHEARSAL = "JAXPERF_REHEARSAL"
"""In a rehearsed process and its children: the file for what they are seen to use."""
ONE_BLAS_THREAD = "JAXPERF_ONE_BLAS_THREAD"
"""Set where OPENBLAS_NUM_THREADS is our default, and not the user's choice."""
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")
"""OpenBLAS takes the first of these that is set."""
LATE_VARIABLES = (
    CHECKS,
    "XLA_FLAGS",
    OPTIONS,
    "JAXPERF_SCRATCH",
    PROGRAMS,
    KEPT_FLAGS,
    VIEW,
    EDITS,
    "TMPDIR",
)
"""Nothing reads these while JAX is imported, so the forks of one parent may differ in them."""
NEEDS_OWN_PROCESS = 97
"""The exit status of a fork whose program must start in a new interpreter."""
TURN_SECONDS = 0.004
"""Long enough to warm the CPU's caches again, short enough for both sides to meet the same noise."""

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
    about: Required[
        Literal["phase", "profile", "texts", "lines", "account", "temporaries", "program", "effects"]
    ]
    watchlist: Watchlist
    """For effects. A script is asked through its row "total", and must then run to its end with no pass left out."""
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
    loop: str
    """The main loop as the user named it, FILE:LINE, or "none"."""
    content: Any
    """Whatever the form has already read from the file."""
    row: Any
    """Which of the file's rows is meant, in the form's own terms."""
    checks: int
    """How many earlier processes have set this row up on this side, and so could check its result."""
    rehearse: bool
    """Watch what the program uses, from this request to the end of the process."""
    is_untimed: bool
    """This process only shows which of the printed numbers are results."""
    imports_jax_first: bool
    """The script sets nothing that JAX reads as it is imported, so it can run in a fork."""
    question: Question
    """Set by `explain` and `reduce`, which take the code apart and do not time it whole."""


class LoopSeen(TypedDict):
    header: str
    passes: int
    each: float
    """The seconds of a typical pass."""


class FunctionSeen(TypedDict):
    key: str
    name: str
    calls: int
    calls_in_loop: int
    seconds: float
    """Of all its calls, less `staging`."""
    staging: float
    """Tracing, lowering and compiling."""
    typical_call: int
    """Counted from one."""
    moments: tuple[float, float]
    """When its first and its typical call began."""


class Outline(TypedDict):
    """What the rehearsal of a whole program saw on one side."""

    seconds: float
    """Of the run, less imports and `staging`."""
    staging: float
    is_stopped: bool
    """It was too long to run to its end."""
    main: str | None
    loops: dict[str, LoopSeen]
    """By FILE:LINE."""
    functions: list[FunctionSeen]


class ProgramPart(TypedDict, total=False):
    """The `row` of an address, for a part of a program."""

    kind: Required[Literal["first_step", "peak_memory", "step", "function", "first_call"]]
    loop: str
    after: int
    """The passes that come before it."""
    passes: int
    """All that the loop makes, if it ends."""
    function: str
    call: int
    calls_functions: bool
    """This row, or another in its process, needs a function's arguments."""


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
    variant: str
    """What it measures, where the file alone does not say. It joins the version."""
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
    one_run: bool
    """Its group's rows come from one run of a program, so a failure is that of the later ones too."""
    in_step: bool
    """Its calls are the passes of a loop, of which the sides must make the same."""
    repeats: float
    """For a part of a program's own work: how often one run does it."""
    depth: int
    """It is 1 for a pass of a program's loop, and 2 for a jitted function."""
    notes: list[str]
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


Said = tuple[str, list[str], int, str]
"""One printed text: a hash of its words, its numbers, the pass of the main loop if that is known, and itself."""
Printed = dict[str, tuple[int, list[Said]]]
"""For each FILE:LINE that printed: how often, and its first texts and its last."""


class Facts(TypedDict, total=False):
    """What a benchmark has to say besides its numbers."""

    notes: list[str]
    values: Summary
    finite: bool
    """Whether its result is free of inf and nan."""
    flaws: dict[str, str]
    """For each variable, and each line that printed: "nan" or "inf" if it holds that, and otherwise nothing."""
    printed: Printed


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


class Temporaries(TypedDict):
    """The temporary memory of one jitted function."""

    function: str
    bytes: int
    lines: list[LineCost]
    """With the bytes of the arrays that each line makes, in place of seconds."""


class Findings(TypedDict, total=False):
    """The answer to a `Question`."""

    problem: str
    profile: dict[str, Cost]
    trace: str
    """The profiler's trace, as JSON."""
    texts: CompilerTexts
    lines: list[LineCost]
    accounts: list[Account]
    """Of the first call, and if there can be more, of the later ones."""
    testimony: Testimony
    temporaries: list[Temporaries]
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
    outline: Outline
    freeze: bool
    """Stop the process, and all that it started, until the next request."""
    once: bool
    """In answer to `load`: this process can give only one sample."""
    turn: Turn
    core: int | None
    facts: Facts
    findings: Findings
