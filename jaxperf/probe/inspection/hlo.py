"""Reads the text of a compiled program: its instructions, how often each runs, and the user's line behind it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jaxperf.probe.own_code import Place, is_own

_COMPUTATION = re.compile(r"^(ENTRY )?%?(\S+) .*\{\n((?: .*\n)*)", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%?(\S+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*)", re.MULTILINE)
_ARRAY = re.compile(r"([a-z]+(\d*)\w*)\[([\d,<=]*)\](?:\{([\d,]*))?")
_CALLERS = ("while", "call", "conditional", "async-start")
_NO_WORK = (
    *_CALLERS,
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "after-all",
    "add-dependency",
    "opt-barrier",
    "partition-id",
    "replica-id",
)


@dataclass(frozen=True)
class Array:
    type: str
    bytes: int
    sizes: list[int]
    """Of its axes as they lie in memory. The last is the contiguous one."""


@dataclass(frozen=True)
class Instruction:
    name: str
    operation: str
    shape: str
    rest: str
    """Its operands and its attributes."""
    place: Place | None

    @property
    def arrays(self) -> list[Array]:
        found = []
        for kind, bits, sizes, order in _ARRAY.findall(self.shape):
            shape = list(map(int, re.findall(r"\d+", sizes)))
            stored = [shape[int(axis)] for axis in reversed(re.findall(r"\d+", order))] or shape
            found.append(Array(kind, int(bits or 8) * math.prod(shape) // 8, stored))
        return found

    @property
    def bytes(self) -> int:
        return sum(array.bytes for array in self.arrays)

    @property
    def does_work(self) -> bool:
        return self.operation not in _NO_WORK and not self.operation.endswith("-done")

    @property
    def trips(self) -> int | None:
        found = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.rest)
        return int(found[1]) if found else None

    def attribute(self, name: str) -> str:
        found = re.search(rf'\b{name}="?%?([\w.$-]+)', self.rest)
        return found[1] if found else ""

    @property
    def primitive(self) -> str:
        """The name of JAX's operation that it comes from."""
        found = re.search(r'op_name="(?:[^"]*/)?([^"/]*)"', self.rest)
        return found[1] if found else self.operation

    @property
    def callees(self) -> list[str]:
        lists = re.findall(
            r"\b(?:calls|body|condition|to_apply|\w+_computations?)=(\{[^}]*\}|[^, ]+)",
            self.rest.partition(", metadata=")[0],
        )
        return [name for names in lists for name in re.findall(r"[\w.-]+", names)]


def _table(text: str, title: str) -> dict[int, str]:
    found = re.search(rf"^{title}\n((?:\d+ .*\n)*)", text, re.MULTILINE)
    rows = (line.split(" ", 1) for line in (found[1].splitlines() if found else ()))
    return {int(number): rest for number, rest in rows}


class _Sources:
    """Older releases write an instruction's line beside it, and newer ones a number in a table of frames."""

    def __init__(self, text: str) -> None:
        self._files, self._locations = _table(text, "FileNames"), _table(text, "FileLocations")
        frames = {number: re.findall(r"\d+", row) for number, row in _table(text, "StackFrames").items()}
        # Most releases print the number of a frame's parent too high by one, so that the first is its own parent.
        excess = int(frames[1][1]) if frames else 0
        self._frames = {
            number: (int(place), int(parent) - excess) for number, (place, parent) in frames.items()
        }

    def _places(self, attributes: str) -> Iterator[Place]:
        for file, line in re.findall(r'source_file="(.*?)" source_line=(\d+)', attributes):
            yield file, int(line)
        frame = int(found[1]) if (found := re.search(r"stack_frame_id=(\d+)", attributes)) else 0
        while frame in self._frames:
            location, parent = self._frames[frame]
            fields = dict(re.findall(r"(\w+)=(\d+)", self._locations[location]))
            yield self._files[int(fields["file_name_id"])].strip('"'), int(fields["line"])
            frame = parent if parent < frame else 0

    def of(self, attributes: str) -> Place | None:
        return next((place for place in self._places(attributes) if is_own(place[0])), None)


class CompiledModule:
    def __init__(self, text: str) -> None:
        self._computations: dict[str, list[Instruction]] = {}
        self.instructions: dict[str, Instruction] = {}
        self.entry = ""
        sources = _Sources(text)
        for is_entry, computation, body in _COMPUTATION.findall(text):
            self.entry = computation if is_entry else self.entry
            listed = self._computations[computation] = []
            for name, shape, operation, rest in _INSTRUCTION.findall(body):
                place = sources.of(rest) or self._inherited_place(rest)
                listed.append(Instruction(name, operation, shape, rest, place))
                self.instructions[name] = listed[-1]

    def _inherited_place(self, rest: str) -> Place | None:
        """A copy has no line of its own, and gets that of what it copies. A fusion gets that of its last step."""
        names = re.findall(r"%([\w.-]+)", rest)
        inner = (one for name in names for one in reversed(self._computations.get(name, [])))
        operands = filter(None, map(self.instructions.get, names))
        return next((one.place for one in (*inner, *operands) if one.place), None)

    def executed(self, computation: str = "", repeats: int = 1) -> Iterator[tuple[Instruction, int]]:
        """Yield each instruction outside fusions, with how often it runs in a call.

        A loop of unknown length counts once, and of several branches the one with the most work counts.
        """
        for instruction in self._computations.get(computation or self.entry, ()):
            yield instruction, repeats
            callees = instruction.callees if instruction.operation in _CALLERS else ()
            trips = 1 if instruction.trips is None else instruction.trips
            bodies = [list(self.executed(callee, repeats * trips)) for callee in callees]
            if instruction.operation == "conditional":
                bodies = [
                    max(bodies, key=lambda body: sum(n for one, n in body if one.does_work), default=[])
                ]
            for body in bodies:
                yield from body

    def is_result(self, instruction: Instruction) -> bool:
        return instruction is self._computations[self.entry][-1]
