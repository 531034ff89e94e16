"""Takes private values, paths and source out of the descriptions of benchmarks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jaxperf.privacy import HIDDEN, Scrubber
from jaxperf.records.model import BenchmarkInfo
from jaxperf.redact import public

_DEFINED_NAME = re.compile(r"[\w./:-]*")
# A long statement is cut short, perhaps within its quotes.
_QUOTED = re.compile(r"""(['"])(.*?)(\1|$)""")
_PLAIN_TEXT = re.compile(r".{0,5}|[^\d/]{0,16}")


def _without_quoted_keys(statement: str) -> str:
    """A timed statement is named by its own text. A short word in quotes helps to tell it, and a key must not."""
    return _QUOTED.sub(
        lambda found: found[0] if _PLAIN_TEXT.fullmatch(found[2]) else f"{found[1]}{HIDDEN}{found[3]}",
        statement,
    )


def _masked_function(info: BenchmarkInfo, scrub: Scrubber) -> str:
    """A file called train.py keeps its name when `train` is an argument too. What was made from a value does not."""
    defined = _DEFINED_NAME.match(info.function)
    start = info.function.rfind(".", 0, defined.end() if defined else 0)

    def is_kept(found: re.Match[str]) -> bool:
        is_defined = bool(defined and found.end() <= defined.end())
        return is_defined and (found.end() <= start or found[0].isalpha() or found[0] in info.source)

    return public(scrub(info.function, is_kept))


def without_source(info: BenchmarkInfo) -> BenchmarkInfo:
    """A hash stands in for the source, so that the benchmark's curve goes on."""
    code_hash = "" if info.code == info.version else info.code
    return replace(info, source="", code_hash=code_hash, description=public(info.description))


def masked_benchmarks(benchmarks: Sequence[BenchmarkInfo], scrub: Scrubber) -> list[BenchmarkInfo]:
    """Return them without hidden values and paths. Those whose names then agree are numbered."""
    masked, seen = [], Counter[str]()
    for info in benchmarks:
        description, source = (
            scrub(text, lambda found: found[0].isalpha()) for text in (info.description, info.source)
        )
        params = tuple(public(scrub(value)) for value in info.params)
        if info.param_names == ("statement",) and info.function.endswith((".time", ".timeit")):
            params = tuple(map(_without_quoted_keys, params))
        new = replace(
            info,
            function=_masked_function(info, scrub),
            params=params,
            description=description,
            source=source,
        )
        seen[new.name] += 1
        if (count := seen[new.name]) > 1:
            numbered = (
                {"params": (*params[:-1], f"{params[-1]} #{count}")}
                if params
                else {"function": f"{new.function} #{count}"}
            )
            new = replace(new, **numbered)
        masked.append(new)
    return masked
