"""The temporary memory of compiled programs, and the user's lines whose arrays XLA writes out."""

import linecache
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from jaxperf.probe.inspection.subjects import JitCall
from jaxperf.probe.own_code import Place, is_own
from jaxperf.probe.protocol import LineCost, Temporaries

_INSTRUCTION = re.compile(r"^\s+(ROOT )?%?(\S+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*)", re.MULTILINE)
_NO_NEW_ARRAY = (
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "while",
    "call",
    "conditional",
)


def _table(text: str, title: str) -> dict[str, str]:
    found = re.search(rf"^{title}\n((?:\d+ .*\n)*)", text, re.MULTILINE)
    return dict(line.split(" ", 1) for line in found[1].splitlines()) if found else {}


class _Sources:
    """Older releases write an instruction's line beside it, and newer ones a number in a table of frames."""

    def __init__(self, text: str) -> None:
        self._files, self._locations = _table(text, "FileNames"), _table(text, "FileLocations")
        self._frames = _table(text, "StackFrames")

    def _places(self, instruction: str) -> Iterator[Place]:
        for file, line in re.findall(r'source_file="(.*?)" source_line=(\d+)', instruction):
            yield file, int(line)
        for frame in filter(self._frames.__contains__, re.findall(r"stack_frame_id=(\d+)", instruction)):
            location = dict(
                re.findall(r"(\w+)=(\d+)", self._locations[re.findall(r"\d+", self._frames[frame])[0]])
            )
            yield self._files[location["file_name_id"]].strip('"'), int(location["line"])

    def of(self, instruction: str) -> Place | None:
        return next((place for place in self._places(instruction) if is_own(place[0])), None)


def _bytes(shape: str) -> int:
    arrays = re.findall(r"[a-z]+(\d*)\w*\[([\d,]*)\]", shape)
    return sum(int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes))) for bits, sizes in arrays)


def _lines(text: str) -> list[LineCost]:
    sources, made = _Sources(text), Counter[Place]()
    fused = set(re.findall(r" fusion\(.*?calls=%?([\w.-]+)", text))
    places: dict[str, Place | None] = {}
    for is_entry, name, body in re.findall(r"^(ENTRY )?%?(\S+) .*\{\n((?: .*\n)*)", text, re.MULTILINE):
        for is_root, result, shape, operation, rest in (
            _INSTRUCTION.findall(body) if name not in fused else ()
        ):
            # A copy has no line of its own, and gets that of what it copies.
            inherited = (places.get(operand) for operand in re.findall(r"%([\w.-]+)", rest))
            place = places[result] = sources.of(rest) or next(filter(None, inherited), None)
            if place and operation not in _NO_NEW_ARRAY and not (is_entry and is_root):
                made[place] += _bytes(shape)
    return [
        {"path": [place], "source": linecache.getline(*place).strip(), "seconds": size, "trips": 0}
        for place, size in made.items()
    ]


def temporaries(calls: Sequence[JitCall]) -> list[Temporaries]:
    found: list[Temporaries] = []
    for call in calls:
        compiled = call.jitted.lower(*call.args, **call.options).compile()
        if (size := getattr(compiled.memory_analysis(), "temp_size_in_bytes", None)) is not None:
            name = getattr(call.jitted, "__name__", "?")
            found.append({"function": name, "bytes": size, "lines": _lines(compiled.as_text())})
    return found
