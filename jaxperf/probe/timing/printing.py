"""Keeps what a program prints, in a form in which two sides can be compared."""

import hashlib
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from jaxperf.probe import edits, own_code
from jaxperf.probe.protocol import Facts, Printed, Said
from jaxperf.probe.timing import results

_NOT_A_NUMBER = re.compile(r"(?<![\w./-])-?(nan|inf)(?![\w/])")
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?![\d.])|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# These tell of the environment, or of how a release spells a value, and not of what was computed.
_NO_RESULT = re.compile(
    r"""\d+\.\d+\.\d+\S* | \d+(?::\d\d)+\S* | 0x[0-9a-f]+ | (?<![\w.)\]])/[\w.]\S*
    | \w*(?:Device|Sharding)\(.*\) | TFRT_CPU_\d+ | \b(?:cpu|cuda|gpu):\d+
    | \b(?:np\.\w+|\w*[Aa]rray)\( | weak_type=True | (?:Traced<|\w*Tracer\b).*""",
    re.VERBOSE,
)
_COMPILER_TEXT = re.compile(r"\{ lambda |module @|HloModule ")
_MOST_FROM_A_LINE, _MOST_LINES, _MOST_CHARACTERS = 300, 200, 1000
_ANYWHERE = ("", 0)
# The clocks run this many times too fast, so that printed durations change and can be told from results.
_CLOCK_RATE = 3.7


def words_and_numbers(text: str) -> tuple[str, list[str]]:
    """Return a hash of a text's words, and its numbers."""
    plain = "" if _COMPILER_TEXT.search(text) else _NO_RESULT.sub(" ", text)
    words = " ".join(re.findall(r"\w+", _NUMBER.sub(" ", plain))).encode(errors="replace")
    numbers = [number.replace(",", "") for number in _NUMBER.findall(plain)]
    return hashlib.sha256(words).hexdigest()[:8], numbers


def _said(text: str, loop_pass: int) -> Said:
    return *words_and_numbers(text), loop_pass, " ".join(text.split())


class WatchedOutput:
    """Standard output, which keeps the first and the last texts from each of the user's lines."""

    def __init__(self, root: str, loop_pass: Callable[[], int] = int) -> None:
        self._stream, self._root, self._loop_pass = sys.stdout, root, loop_pass
        self._texts: dict[own_code.Place, list[tuple[str, int]]] = defaultdict(list)
        self._has_a_rival = edits.has_a_rival()
        self._counts: Counter[own_code.Place] = Counter()
        self._unended: dict[own_code.Place, str] = {}
        self._flaws: dict[own_code.Place | None, str] = {}
        """For each line that printed: "nan" or "inf" if it printed that, and otherwise nothing."""

    @property
    def finite(self) -> bool:
        return not any(self._flaws.values())

    def _keep(self, place: own_code.Place, text: str) -> None:
        place = _ANYWHERE if self._has_a_rival else place
        if len(self._texts) < _MOST_LINES or place in self._texts:
            self._counts[place] += 1
            self._texts[place][_MOST_FROM_A_LINE:] = [(text, self._loop_pass())]

    def write(self, text: str) -> int:
        place = own_code.innermost(sys._getframe(1))
        self._flaws[place] = max([self._flaws.get(place, ""), *_NOT_A_NUMBER.findall(text)])
        if place:
            so_far = (self._unended.pop(place, "") + text)[:_MOST_CHARACTERS]
            if text.endswith("\n"):
                self._keep(place, so_far)
            else:
                self._unended[place] = so_far
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _printed(self) -> Printed:
        while self._unended:
            self._keep(*self._unended.popitem())
        return {
            self._name(place): (self._counts[place], [_said(*one) for one in texts])
            for place, texts in self._texts.items()
        }

    def _name(self, place: own_code.Place) -> str:
        return "standard output" if place == _ANYWHERE else edits.place_name(*place, self._root)

    def facts(self, variables: Mapping[str, Any]) -> Facts:
        """Return what the program has printed, and what it has left in these variables."""
        own = {name: value for name, value in variables.items() if name[:1] != "_" and not callable(value)}
        flaws = results.flaws_of(own) | {
            edits.place_name(*place, self._root) if place else "": flaw for place, flaw in self._flaws.items()
        }
        return {
            "finite": not any(flaws.values()),
            "flaws": flaws,
            "values": results.summarise_variables(own),
            "printed": self._printed(),
        }


def speed_up_clocks() -> None:
    """Make every time that the program measures come out different, so that none is taken for a result."""

    def faster(clock: Callable[[], Any]) -> Callable[[], Any]:
        start = clock()
        return lambda: start + type(start)((clock() - start) * _CLOCK_RATE)

    for name in ("time", "perf_counter", "monotonic", "process_time"):
        for spelled in (name, f"{name}_ns"):
            setattr(time, spelled, faster(getattr(time, spelled)))
    if timeit := sys.modules.get("timeit"):
        timeit.default_timer = time.perf_counter  # type: ignore[attr-defined]
