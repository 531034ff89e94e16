"""What jaxperf and its workers say to each other. Both worlds import these types."""

import os
import stat
from typing import Any, Literal, Required, TypedDict

from jaxperf.probe.account.facts import Account
from jaxperf.probe.inspection.facts import Program
from jaxperf.probe.outline.facts import Outline, Stop, Unmeasured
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
RIVAL = "JAXPERF_RIVAL"
"""Set where the sides run different programs, to a folder's name that tells this side's files from the others'."""
REHEARSAL = "JAXPERF_REHEARSAL"
"""In a rehearsed process and its children: the file for what they are seen to use."""
TRIES_THE_CACHE = "JAXPERF_TRIES_THE_CACHE"
"""Set for a side that is to use JAX's compilation cache as a user would."""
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
    at_once: bool
    """For an account: the sides may be watched at the same time, as only its rough shares are read."""
    phase: str
    phases: list[str]
    """All phases that this process will be asked for."""
    mean_of: int
    """Average each phase over this many calls, because the change is in a cost that few calls pay."""


def is_about_compiled_calls(question: Question) -> bool:
    """Whether the answer is the same if the process loads its programs, in place of compiling them."""
    return question["about"] in ("lines", "profile") and not question["cold"]


class Address(TypedDict, total=False):
    """Tells a worker which code to run."""

    form: Required[str]
    file: Required[str]
    """Relative to the root. It is empty for a module that only the measured environment has."""
    root: str
    """The suite's folder. The executor adds it, so that a trial holds no absolute path."""
    written_as: str
    written_rows: "list[Row] | None"
    """With --compile-for: the file's own form, and that form's rows if they are known without running it."""
    module: str
    """The file's dotted name, where it must run as a part of its package."""
    part: str
    """What follows the colon in `file.py:function` or `file.py::test`."""
    stem: str
    """Where the sides run different programs: what their rows are called."""
    arguments: list[str]
    loop: str
    """The main loop as the user named it, FILE:LINE, or "none"."""
    content: Any
    """Whatever the form has already read from the file."""
    row: Any
    """Which of the file's rows is meant, in the form's own terms. Other code goes by the row's `kind`."""
    is_cured: bool
    """This side runs the user's code with a rewrite that is on trial."""
    checks: int
    """How many earlier processes have set this row up on this side, and so could check its result."""
    rehearse: bool
    """Watch what the program uses, from this request to the end of the process."""
    is_untimed: bool
    """This process only shows which of the printed numbers are results."""
    replays: int
    """In an untimed process: make exactly so many passes of the main loop, to see whether their results repeat."""
    most_passes: int
    """The furthest that any pair has timed this program's main loop."""
    changed_files: list[str]
    """In a rehearsal: the files that differ between the sides, by their paths from the root."""
    imports_jax_first: bool
    """The script sets nothing that JAX reads as it is imported, so it can run in a fork."""
    riders: list[Any]
    """The `row` of each row that is to be timed within this one's run. They are asked for later in this process."""
    question: Question
    """Set by `explain` and `reduce`, which take the code apart and do not time it whole."""


RowKind = Literal[
    "benchmark",
    "statement",
    "first_call",
    "steady_call",
    "step",
    "jitted",
    "part",
    "total",
    "projection",
    "compiled",
]
"""What a row times. A "part" is any other part of a script, and a "projection" the whole run of a stopped one."""


class Row(TypedDict, total=False):
    """One benchmark that a form found in a file."""

    function: Required[str]
    row: Required[Any]
    kind: RowKind
    """By default it is a "benchmark"."""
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
    repeats: float
    """For a part of a program's own work: how often one run does it."""
    is_cold: bool
    """It belongs to a fresh process that compiles, as a first call and a peak of memory do."""
    times_the_start: bool
    """Its one sample runs the program from its first line, so both sides may take it at once."""
    order: int
    """Rows that share a process are measured in this order."""
    needs: list[str]
    """The rows that must be measured before it, in the same process."""
    rides_with: str
    """The group within whose run it can be timed. Where that is not being measured, it goes with its own group."""
    watched_by: str
    """The row whose watch covers its calls too."""
    stop: Stop
    passes: list[int]
    """For the step of a program that ends: how many passes each side makes."""
    estimate: list[float]
    """Its value on each side in the rehearsal, which is only a first guess."""
    notes: list[str]
    harnessed: bool
    """It is built on our harness, whose workloads keep no state between calls."""
    exact: bool
    """It is a count that does not depend on chance."""
    is_advisory: bool
    """A rise in it is shown, and fails no command."""
    unseen: list[Unmeasured]
    """What its program left out."""
    reserve: bool
    """It counts only if the suite has no other rows."""
    timeout: float
    cache_key: str | None
    phases: list[str]
    """The phases that its value is made of, if they are not those of a call."""


class Projection(TypedDict):
    """The whole run of a stopped program takes these seconds, and so many ordinary passes besides."""

    seconds: float
    passes: float
    in_turns: float
    """The part of `seconds` that a projection from the mean of the step's turns would count twice."""


class Turn(TypedDict, total=False):
    """One side's turn at a benchmark."""

    value: Required[float]
    """The time of a typical call, or the benchmark's one value."""
    whole: float
    """For a part of a script: the time of the whole script."""
    stands_for_later_calls: bool
    """It is the only turn, and yet no first call: a long call was timed where the program made it."""
    was_held_up: bool
    """For a whole run: timing its riders made it wait for so long that its own time may be wrong."""
    projection: Projection
    """For the ending of a stopped program."""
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
    passes: int
    """The passes of a stopped loop that had been made when `values` were taken."""
    reused: bool
    """Its process loaded some of the programs that both sides compile alike."""
    fingerprint: str
    capacity: float
    """These two are as in a `Reading`."""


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
    programs: list[Program]
    program: Any
    """What `explain/reduction` reads."""


class Reusable(TypedDict):
    """The stored programs that a process may load, each with the seconds that it took to compile."""

    in_set_up: dict[str, float]
    in_timing: dict[str, float]


class Request(TypedDict, total=False):
    do: Required[Literal["identify", "discover", "setup_cache", "load", "sample", "finish"]]
    address: Address
    core: int | None
    calls: int | None
    """During a watch: exactly how many calls to make."""
    cores: list[int]
    """The other sides take this turn at the same time, and all of them trade these cores."""
    is_sliced: bool
    """This long sample may pause, with `is_paused`. The next request goes on with it. See `sharing.py`."""
    was_frozen: tuple[float, float]
    """After a reply with `freeze`: from when until when, by `time.perf_counter`, which all processes share."""
    reusable: Reusable
    """With a process's first request: it is to store the programs that it compiles, and may load these."""
    sightings: str
    """With the first request of a rehearsal: the file for what is seen."""
    folders: list[str]
    """With that request too: the user's folders."""
    wants_the_pace: bool
    """With `discover`: a program with a long loop is to send its `pace` before the answer."""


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
    was_killed: bool
    """A signal ended its process."""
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
    pace: float
    """The seconds of a pass of a long loop, while its rehearsal goes on. Any request lets the worker continue."""
    freeze: bool
    """Stop the process, and all that it started, until the next request."""
    is_spoiled: bool
    """A loaded program gave other results than the compiled one, so nothing that this process measures counts."""
    cannot_ride: bool
    """In answer to `load`: this row cannot be timed in the process of its program's whole run."""
    is_paused: bool
    needs_the_machine: bool
    """With `is_paused`: it is using, or is about to use, more than one core."""
    is_crowded: bool
    """In a turn that the sides took at once, this one had to wait for a core."""
    once: bool
    """In answer to `load`: this process can give only one sample."""
    turn: Turn
    core: int | None
    facts: Facts
    findings: Findings
