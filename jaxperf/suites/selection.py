"""Picks benchmarks by the patterns of -b."""

import difflib
import re
from collections.abc import Sequence

from jaxperf.errors import JaxperfError
from jaxperf.suites.case import Listing


class NoMatch(JaxperfError):
    pass


def _near_names(pattern: str, names: Sequence[str]) -> list[str]:
    words = {word.lower(): name for name in reversed(names) for word in (name, *re.findall(r"\w+", name))}
    near = difflib.get_close_matches(pattern.lower(), words, n=3, cutoff=0.5)
    return list(dict.fromkeys(words[word] for word in near)) or list(names[:3])


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    try:
        matches = [name for name in names if re.search(pattern, name)]
    except re.error as error:
        matches = [name for name in names if pattern in name]
        if not matches or not re.search(r"\w[(\[]", pattern):
            raise JaxperfError(
                f"-b {pattern!r} is not a valid regular expression ({error}). Put a backslash before ( [ * or +."
            ) from None
    return matches or [name for name in names if pattern in name]


def select(listing: Listing, patterns: Sequence[str]) -> Listing:
    """What any pattern matches. A pattern is a regular expression, or a name as we print it."""
    names = [case.name for case in listing.cases] + list(listing.broken)
    # Rows of memory growth appear only where memory grows, or where they are asked for by name.
    cases = [row for case in listing.cases for row in (case, case.growth())[: 1 + (case.info.type == "time")]]
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        offered = [case.name for case in cases] if "memory_growth" in pattern else names
        # What was asked for may be in a module that did not import.
        matches = matching(pattern, offered) or list(listing.broken)
        if not matches:
            raise NoMatch(
                f"No benchmark matches -b {pattern!r}. Nearest: {'; '.join(_near_names(pattern, names))}"
            )
        chosen.update(matches)
    return Listing(
        [case for case in cases if case.name in chosen],
        {name: cause for name, cause in listing.broken.items() if name in chosen},
        listing.origins,
    )
