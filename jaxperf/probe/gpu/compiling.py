"""Compiles one lowered function for a GPU, and reads what the compiler has made of it."""

import hashlib
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxperf.cards import Card
from jaxperf.probe import jax_internals
from jaxperf.probe.gpu import ptx
from jaxperf.probe.inspection import hlo
from jaxperf.probe.inspection.facts import LOOP_PASSES, OPEN_LOOPS, WRITTEN_AS, Trait
from jaxperf.probe.inspection.traits import Traits

_COLLECTIVE = re.compile(
    r"(all-gather|all-reduce|reduce-scatter|(?:ragged-)?all-to-all|collective-(?:permute|broadcast))(-start)?"
)
_LARGE_ARRAY_BYTES = 1_000_000
_WARNING = re.compile(r"^(?:W\d{4} |\S+ \S+: W ).*?\] (.*?)(?:\. |\.?\s*$)", re.MULTILINE)
# What differs between two compilations of one program: names, lines and the addresses of callbacks.
_INCIDENTAL = re.compile(
    r"\n(FileNames|FunctionNames|FileLocations|StackFrames)\n(\d+ .*\n)*"
    r"|, metadata=\{(?:[^{}\"]|\"(?:\\.|[^\"\\])*\")*\}|%[\w.-]+|^HloModule [^,]*|\([^()]*\) ->",
    re.MULTILINE,
)


@dataclass(frozen=True)
class GpuProgram:
    figures: dict[str, float]
    """By the last word of the row's name."""
    traits: list[Trait]
    fingerprint: str
    """It is the same for two programs only if a GPU would do the same for both."""
    has_unknown_trips: bool
    warnings: list[str]


@contextmanager
def _standard_error_in(file: Path) -> Iterator[None]:
    kept = os.dup(2)
    with file.open("wb") as stream:
        os.dup2(stream.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _cpu_seconds() -> float:
    """The assembler runs as a child. CPU time lets both sides compile at once."""
    return sum(os.times()[:4])


def _add_instruction(traits: Traits, instruction: hlo.Instruction, repeats: int) -> None:
    place, operation = instruction.place, instruction.operation
    if operation == "while":
        is_known = instruction.trips is not None
        what = LOOP_PASSES if is_known else OPEN_LOOPS
        traits.add("loop", what, repeats * (instruction.trips or 1), place)
    if not instruction.does_work:
        return
    traits.add("kernel", "kernel launches", repeats, place)
    if found := _COLLECTIVE.fullmatch(operation):
        # The result of some starts holds the operands too.
        arrays = [array.bytes for array in instruction.arrays if array.bytes > 4 or not found[2]]
        size = sum(arrays[len(arrays) // 2 :] if found[2] and found[1] != "all-reduce" else arrays)
        traits.add("collective", f"bytes of {found[1]}", repeats * size, place, "bytes")
    elif operation == "custom-call":
        target = instruction.attribute("custom_call_target").lstrip("_")
        traits.add("callback" if "callback" in target else "library", f"calls of {target}", repeats, place)
    elif operation.startswith("copy") or re.search(r"copy|transpose", instruction.name):
        traits.add("copy", "bytes that are copied or transposed", repeats * instruction.bytes, place, "bytes")
    for array in instruction.arrays:
        traits.add("type", WRITTEN_AS + array.type, repeats * array.bytes, place, "bytes")


def _add_layouts(traits: Traits, module: hlo.CompiledModule) -> None:
    """With its sizes in order, an array has the same name on both sides, whichever way round it is stored."""
    rows = {}
    for instruction in (one for one, _ in module.executed() if one.does_work):
        for array in (array for array in instruction.arrays if array.bytes >= _LARGE_ARRAY_BYTES):
            if len(sizes := [size for size in array.sizes if size > 1]) > 1:
                shape = " x ".join(map(str, sorted(sizes)))
                rows[f"row length in the {shape} result of {instruction.primitive}"] = (
                    sizes[-1],
                    instruction.place,
                )
    for what, (length, place) in rows.items():
        traits.add("layout", what, length, place)


def _add_kernels(traits: Traits, module: hlo.CompiledModule, kernels: dict[str, Counter[str]]) -> None:
    for instruction, repeats in module.executed():
        # Fusions that are alike share one kernel, which bears the name of one of them.
        names = (instruction.name, instruction.attribute("deduplicated_name"))
        found = (kernels.get(re.sub(r"\W", "_", name)) for name in names)
        for name, count in next(filter(None, found), Counter[str]()).items():
            traits.add("instruction", name, repeats * count, instruction.place)


def _add_buffers(traits: Traits, module: hlo.CompiledModule, report: str) -> None:
    peak = re.search(r"Live ranges at \d+ \(peak\):\n((?:    .*\n)*)", report)
    for name, size in re.findall(r"^ +%?([\w.-]+?)(?:\{.*?\})?: (\d+) bytes", peak[1] if peak else "", re.M):
        instruction = module.instructions.get(name)
        traits.add(
            "memory", "memory at the peak", int(size), instruction.place if instruction else None, "bytes"
        )


def compile_for(lowered: Any, card: Card) -> GpuProgram:
    with tempfile.TemporaryDirectory() as scratch:
        folder, log = Path(scratch), Path(scratch, "log")
        started = _cpu_seconds()
        with _standard_error_in(log):
            executable = jax_internals.compiled_for_gpu(lowered, card.description, scratch)
        seconds = _cpu_seconds() - started

        def dumped(*patterns: str) -> str:
            return "".join(file.read_text("utf-8") for one in patterns for file in sorted(folder.glob(one)))

        text, assembly = dumped("*gpu_after_optimizations.txt"), dumped("*.ptx")
        ranges = dumped("*-live-range.txt", "*-buffer-assignment.txt")
        warnings = _WARNING.findall(dumped("log"))
    module, traits, kernels = hlo.CompiledModule(text), Traits(), ptx.kernels_in(assembly)
    has_fusions = any(one.operation == "fusion" and "kind=kLoop" in one.rest for one, _ in module.executed())
    if not module.entry or (has_fusions and not kernels):
        raise RuntimeError("the compiler has not written out the program")
    for instruction, repeats in module.executed():
        _add_instruction(traits, instruction, repeats)
    _add_layouts(traits, module)
    _add_kernels(traits, module, kernels)
    _add_buffers(traits, module, ranges)
    sizes = executable.get_compiled_memory_stats()
    constants = sum(one.bytes for one, _ in module.executed() if one.operation == "constant")
    memory = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    figures = {
        "device_memory": memory - sizes.alias_size_in_bytes + constants,
        "kernels": traits.total("kernel"),
        "collective_bytes": traits.total("collective"),
        "compile": seconds,
    }
    classes = sorted(sorted(kernel.items()) for kernel in kernels.values())
    return GpuProgram(
        figures,
        traits.listed(),
        _digest(_INCIDENTAL.sub("", text), classes, figures["device_memory"]),
        any(one.operation == "while" and one.trips is None for one, _ in module.executed()),
        # Some releases warn of their fallback for sorting even where nothing is sorted.
        [one for one in dict.fromkeys(warnings) if "sort" not in one or " sort(" in text],
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def fingerprint_of_the_task(lowered: Any) -> str:
    """It is the same on two sides only if one compiler gets one program from both, with the same settings."""
    jaxlib = sys.modules["jaxlib"].__version__
    return _digest(lowered.as_text(), jaxlib, os.environ.get("XLA_FLAGS"), jax_internals.options_of(lowered))
