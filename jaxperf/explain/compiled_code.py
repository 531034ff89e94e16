"""Compares the compiler's texts of two sides, without the noise of generated names."""

import difflib
import re
from collections import Counter
from typing import Literal

from jaxperf.probe.protocol import CompilerTexts

STAGES: dict[Literal["jaxpr", "stablehlo", "hlo"], str] = {
    "jaxpr": "jaxpr",
    "stablehlo": "StableHLO",
    "hlo": "optimised HLO",
}

_HLO_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?\S+ = (?:\(.*?\)|\S+) ([a-z][\w-]*)\(", re.MULTILINE)
_NOT_WORK = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")
_NOISE = {
    "hlo": (
        (r"\n(FileNames|FunctionNames|FileLocations|StackFrames)\n(\d+ .*\n)*", ""),
        (r", (metadata|frontend_attributes)=\{(?:[^{}\"]|\"(?:\\.|[^\"\\])*\")*\}", ""),
        (r"^HloModule .*", "HloModule"),
        (r"^(ENTRY )?%?[\w.-]+ \(.*\) -> (.*) \{$", r"\1computation -> \2 {"),
        (r"(?<=[( ])[a-z]+\d*\[[\d,]*\](\{[\d,]*\})? (?=%)", ""),  # Only some releases print operand types.
        (r"/\*index=\d+\*/", ""),
        (r"%[\w.-]+", "%"),
    ),
    "stablehlo": (
        (r" loc\(.*\)$|^#loc.*", ""),
        (r" \{(jax\.(arg|result)_info|mhlo\.(layout_mode|sharding))[^{}]*(\{[^{}]*\}[^{}]*)*\}", ""),
        (r"^module .*", "module {"),
        (r"%[\w#:]*\w", "%"),
        (r"@[\w.]+?(_\d+)?(?=\()", "@"),
    ),
    "jaxpr": (
        (r"\bpjit\[", "jit["),
        (r"\b[a-z_]+:(?=[a-z]+\d*[\[<{])", ":"),
        (r"(?<=[ (])(?<!= )(?!(?:in|let)\b)[a-z]{1,3}(?=[ ,)]|$)", "_"),
        (r" at 0x[0-9a-f]+", ""),
    ),
}


def without_names(stage: str, text: str) -> list[str]:
    for pattern, replacement in _NOISE[stage]:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def diff(stage: str, base: str, head: str) -> str:
    old, new = (without_names(stage, text) for text in (base, head))
    return "".join(f"{line}\n" for line in difflib.unified_diff(old, new, "base", "head", lineterm=""))


def counts(texts: CompilerTexts) -> dict[str, int | None]:
    operations = Counter(_HLO_INSTRUCTION.findall(texts["hlo"]))
    return {
        "StableHLO operations": len(
            re.findall(r"^\s*(?:%\S+ = )?\"?(?:stablehlo|chlo|mhlo)\.", texts["stablehlo"], re.M)
        ),
        "HLO operations": sum(number for name, number in operations.items() if name not in _NOT_WORK),
        "fusions": operations["fusion"],
        "copies": operations["copy"],
        "temporary bytes": texts["temporary_bytes"],
    }
