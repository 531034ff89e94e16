"""Hides private values in the names and descriptions of benchmarks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jaxperf.privacy import Scrubber
from jaxperf.records.model import BenchmarkInfo

_DEFINED_NAME = re.compile(r"[\w./:-]*")


def _masked_function(info: BenchmarkInfo, scrub: Scrubber) -> str:
    """A file called train.py keeps its name when `train` is an argument too. What was made from a value does not."""
    defined = _DEFINED_NAME.match(info.function)
    start = info.function.rfind(".", 0, defined.end() if defined else 0)

    def is_kept(found: re.Match[str]) -> bool:
        is_defined = bool(defined and found.end() <= defined.end())
        return is_defined and (found.end() <= start or found[0].isalpha() or found[0] in info.source)

    return scrub(info.function, is_kept)


def masked_benchmarks(benchmarks: Sequence[BenchmarkInfo], scrub: Scrubber) -> list[BenchmarkInfo]:
    """Return them with the hidden values taken out. Those whose names then agree are numbered."""
    masked, seen = [], Counter[str]()
    for info in benchmarks:
        description, source = (
            scrub(text, lambda found: found[0].isalpha()) for text in (info.description, info.source)
        )
        params = tuple(map(scrub, info.params))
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
