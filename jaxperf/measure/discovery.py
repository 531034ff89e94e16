"""Asks the sides which benchmarks a suite holds, and picks among them."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.measure.suite import Case, Suite, builtin_folder
from jaxperf.measure.worker import Crew, Side
from jaxperf.records.model import BenchmarkInfo, Result
from jaxperf.redact import public

MAX_CASES = 5000
_ASV_TIMEOUT = 60.0
_IMPORT_TIMEOUT = 120.0


@dataclass
class Listing:
    cases: list[Case] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)
    """Modules that no side could import, with the cause."""

    def failures(self) -> list[Result]:
        return [Result(name, "failed", "", notes=(cause,)) for name, cause in self.broken.items()]


def _asv_case(suite: Suite, module: str, found: dict[str, Any]) -> Case:
    described = found["info"]
    info = BenchmarkInfo(**described | {key: tuple(described[key]) for key in ("params", "param_names")})
    # A module can change JAX's configuration as it is imported, so strangers' modules get their own workers.
    group = info.name if found["fresh"] else "" if suite.root == builtin_folder() else module
    timeout = max(found["timeout"] or _ASV_TIMEOUT, found["cache_timeout"] or 0)
    address = found["address"] | {"form": "asv", "root": str(suite.root), "file": module}
    return Case(info, address, group, found["once"], timeout, cache_key=found["cache_key"])


def _identify(crew: Crew, sides: Sequence[Side]) -> None:
    for index, reply in crew.ask(list(range(len(sides))), _IMPORT_TIMEOUT, "identify").items():
        if "failed" in reply:
            raise BuildError(
                f"jax {sides[index].info.label} does not start: {reply['failed'].rstrip('.')}. Check any --env "
                "settings; if the environment is damaged, `jaxperf cache prune --all` removes it."
            )


def check_sides(sides: Sequence[Side]) -> None:
    with Crew(list(sides)) as crew:
        _identify(crew, sides)


def discover(suite: Suite, sides: Sequence[Side]) -> Listing:
    """What any side has. It first checks that every side starts."""
    cases = {case.name: case for case in suite.cases}
    broken = {}
    everyone = list(range(len(sides)))
    with Crew(list(sides)) as crew:
        _identify(crew, sides)
        for module in suite.modules:
            timeout = suite.timeout or _IMPORT_TIMEOUT
            replies = list(
                crew.ask(everyone, timeout, "discover", root=str(suite.root), file=module).values()
            )
            if not any("cases" in reply for reply in replies):
                name = ".".join(Path(module).with_suffix("").parts)
                broken[name] = public(
                    f"it cannot be imported: {replies[-1].get('failed') or replies[-1]['skipped']}"
                )
            for found in (found for reply in replies for found in reply.get("cases", [])):
                case = _asv_case(suite, module, found)
                cases.setdefault(case.name, case)
            if len(cases) > MAX_CASES:
                raise JaxperfError(
                    f"The suite has over {MAX_CASES} benchmarks. Name a part of it with --suite."
                )
    return Listing([replace(case, timeout=suite.timeout or case.timeout) for case in cases.values()], broken)


def _near_names(pattern: str, names: Sequence[str]) -> list[str]:
    words = {word.lower(): name for name in reversed(names) for word in (name, *re.findall(r"\w+", name))}
    near = difflib.get_close_matches(pattern.lower(), words, n=3, cutoff=0.5)
    return list(dict.fromkeys(words[word] for word in near)) or list(names[:3])


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    try:
        matches = [name for name in names if re.search(pattern, name)]
    except re.error as error:
        matches = [name for name in names if pattern in name]
        if not matches or not re.search(r"\w\(", pattern):
            raise JaxperfError(
                f"-b {pattern!r} is not a valid regular expression ({error}). Put a backslash before ( [ * or +."
            ) from None
    return matches or [name for name in names if pattern in name]


def select(listing: Listing, patterns: Sequence[str]) -> Listing:
    """What any pattern matches. A pattern is a regular expression, or a name as we print it."""
    names = [case.name for case in listing.cases] + list(listing.broken)
    if not names:
        raise JaxperfError(
            "The suite holds no benchmarks. Their names start with time_, track_, peakmem_ or mem_."
        )
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        # What was asked for may be in a module that did not import.
        matches = _matching(pattern, names) or list(listing.broken)
        if not matches:
            raise JaxperfError(
                f"No benchmark matches -b {pattern!r}. Nearest: {'; '.join(_near_names(pattern, names))}"
            )
        chosen.update(matches)
    return Listing(
        [case for case in listing.cases if case.name in chosen],
        {name: cause for name, cause in listing.broken.items() if name in chosen},
    )
