"""What a rehearsal sees of a whole program, and the parts of it that get rows. Both worlds import these types."""

from typing import Literal, Required, TypedDict


class LoopSeen(TypedDict):
    header: str
    passes: int
    each: float
    """The seconds of a typical pass."""
    around: list[str]
    """The loops that it runs within."""
    began: float
    """When its third pass began, in seconds from the start of the program."""
    settled: int
    """The passes after which the peak memory rose no more, and no further line printed. Zero if that is not known."""
    backlog: float
    """How many times slower its passes become once its loader's backlog is used up. Zero if it has none."""


class EndingSeen(TypedDict):
    """How a stopped program went on, with its long loops cut."""

    outcome: Literal["ended", "failed", "overran", "overran_in_a_visit"]
    place: str
    """Where it stood when it overran its time, as FILE:LINE."""
    cuts: dict[str, int]
    tests: list[str]
    """The tests of its loops' counters that were overheard, as code."""
    may_end_sooner: bool
    """Its passes are counted to a bound, and its data might run out before that."""
    is_short: bool
    """Each run of the main loop is short, and only the loops around it are long."""
    passes: int | None
    """Of the main loop in a whole run, where that is known."""
    not_run: dict[str, list[tuple[int, int]]]
    """For each changed file that it loaded: the first and the last line of each block that never began."""


class FunctionSeen(TypedDict):
    key: str
    name: str
    calls: int
    calls_in_loop: int
    seconds: float
    """Of all its calls, less `staging`."""
    staging: float
    """Tracing, lowering and compiling."""
    typical_seconds: float
    """Of its typical call, less `staging`."""
    typical_call: int
    """Counted from one."""
    moments: tuple[float, float]
    """When its first and its typical call began."""


class Outline(TypedDict):
    """What the rehearsal of a whole program saw on one side."""

    seconds: float
    """Of the run, less imports and `staging`."""
    staging: float
    ending: EndingSeen | None
    """Set if it was too long to run to its end."""
    main: str | None
    loops: dict[str, LoopSeen]
    """By FILE:LINE."""
    functions: list[FunctionSeen]


class ProgramPart(TypedDict, total=False):
    """The `row` of an address, for a part of a program."""

    kind: Required[Literal["first_step", "peak_memory", "step", "function", "first_call", "ending"]]
    loop: str
    other_loops: list[str]
    """Those that this row, or another in its process, may have to cut."""
    cuts: dict[str, int]
    tests: list[str]
    watched: int
    is_short: bool
    """These three are as in `outline/ending.py`."""
    backlog: float
    """Before timing, make passes until they are so many times slower than the first ones."""
    is_stopped: bool
    after: int
    """The passes that come before it."""
    passes: int
    """All that the loop makes, if it ends."""
    function: str
    call: int
    is_long: bool
    """Within a whole run, this call or these passes are timed where the program makes them, and are not repeated."""
    calls_functions: bool
    """This row, or another in its process, needs a function's arguments."""


class Unmeasured(TypedDict):
    """A part of the program that no row covers."""

    file: str
    line: int
    why: str


class Stop(TypedDict):
    """What is known of a program that is stopped in its main loop."""

    loop: str
    loops: list[str]
    """That loop, and then the others that must end if the program is to."""
    passes: list[int | None]
    """For each side: those of a whole run, where that is known."""
    least_passes: int
    """Every process makes at least so many."""
    unmeasured: list[Unmeasured]
    not_run: dict[str, list[tuple[int, int]]]
    """As in `EndingSeen`, for the last side."""
