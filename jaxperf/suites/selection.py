"""Picks benchmarks by the patterns of -b."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from jaxperf.errors import JaxperfError
from jaxperf.probe.forms.form import stem_of
from jaxperf.suites.case import Listing
from jaxperf.suites.suite import Suite, SuiteFile

_OUR_WORDS = (
    "total import compilation remaining peak_memory memory_growth first_step after_loop jit_first_call steady_call "
    "timeit line device_memory kernels collective_bytes compile"
)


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


def _names_the_file(pattern: str, stem: str) -> bool:
    if pattern.removeprefix("^").replace("\\.", ".").startswith(f"{stem}.") and "|" not in pattern:
        return True
    try:
        return bool(re.search(pattern, f"{stem}."))
    except re.error:
        return False


def _may_name_a_row(pattern: str, entry: SuiteFile) -> bool:
    """A program's rows are named after its file, words in that file, and the words for a program's parts."""
    if entry.written_as.rows_are_independent:
        return True  # A class may inherit benchmarks, and parameters may be imported.
    text = f"{entry.source.text if entry.source else ''}\n{_OUR_WORDS}"
    return any(word in text for word in re.findall(r"[^\W\d]\w*", re.sub(r"\\.", " ", pattern)))


def without_unmatched_files(suite: Suite, patterns: Sequence[str]) -> Suite:
    """Listing a file's rows may take a run of it. So where -b names files, the others are left out beforehand."""
    stems = {id(entry): stem_of(entry.address) for entry in suite.entries}
    kept: set[int] = set()
    for pattern in patterns:
        named = [stem for stem in stems.values() if _names_the_file(pattern, stem)]
        if not named:
            return suite
        starts_with_a_file = "|" not in pattern and (
            pattern.startswith("^") or any(re.match(rf"{re.escape(stem)}\.\w", pattern) for stem in named)
        )
        # `ops.Dot` also matches the rows of sparse_ops.py.
        kept |= {key for key, stem in stems.items() if any(one in stem for one in named)}
        others = () if starts_with_a_file else suite.entries
        kept |= {id(entry) for entry in others if _may_name_a_row(pattern, entry)}
    is_narrowed = patterns and not suite.is_builtin
    return (
        replace(suite, entries=tuple(one for one in suite.entries if id(one) in kept))
        if is_narrowed
        else suite
    )


def without_files(suite: Suite, names: Collection[str]) -> Suite:
    return replace(
        suite,
        entries=tuple(entry for entry in suite.entries if stem_of(entry.address) not in names),
        broken={name: cause for name, cause in suite.broken.items() if name not in names},
    )


def without_rows(listing: Listing, names: Collection[str]) -> Listing:
    return replace(listing, cases=[case for case in listing.cases if case.name not in names])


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
