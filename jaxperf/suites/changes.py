"""Whether a file has changed in a way that matters. Only prose, comments and formatting are known not to."""

import ast
import re
from collections.abc import Collection, Iterable
from functools import cache, partial
from pathlib import Path, PurePosixPath

from jaxperf.files import digest
from jaxperf.probe.fingerprint import canonical
from jaxperf.probe.forms import syntax
from jaxperf.suites.reach import Reach
from jaxperf.suites.suite import Suite
from jaxperf.targets.revisions.tree import Tree

_PROSE = re.compile(
    r".+\.(md|markdown|rst|adoc)|(readme|licen[cs]e|copying|notice|authors|changelog|changes)(\.txt)?",
    re.IGNORECASE,
)
# Compilers take options from such comments.
_DIRECTIVE = re.compile(rb"#\s*(?:cython|distutils|pythran)\b.*")


def code_hash(content: bytes, *, for_a_curve: bool = False) -> str | None:
    """Return a hash of Python code that comments and formatting leave alone, or None if it is no such code.

    Docstrings and annotations count, as libraries can act on them. They do not count `for_a_curve`, which
    would otherwise start anew with each of them, and whose hash must be the same on every Python.
    """
    if len(content) > syntax.MAX_SOURCE_BYTES:
        return None
    try:
        tree = syntax.parse(content)
        if not tree.body and not _DIRECTIVE.search(content):
            return ""
        return digest(canonical(tree) if for_a_curve else [ast.dump(tree), repr(_DIRECTIVE.findall(content))])
    except (SyntaxError, ValueError, RecursionError):
        return None


def is_prose(path: str) -> bool:
    return bool(_PROSE.fullmatch(PurePosixPath(path).name))


def changed_files(base: Tree, head: Tree, outputs: Collection[Path]) -> list[str]:
    """Return the files that come, go or differ. `outputs` are the files and folders that jaxperf itself writes."""

    def is_unchanged(path: str) -> bool:
        """The working tree cannot tell an edit from a file that was only touched."""
        kinds = {tree.kind(path) for tree in (base, head)}
        is_plain = len(kinds) == 1 and kinds <= {"file", "program"} and not (base.commit and head.commit)
        return is_plain and base.read(path) == head.read(path)

    paths = base.differing(head) | (base.untracked() ^ head.untracked())
    theirs = (path for path in paths if not any(map((head.top / path).is_relative_to, outputs)))
    return sorted(path for path in theirs if not is_unchanged(path))


def that_matter(
    paths: Iterable[str], base: Tree, head: Tree, suite: Suite, given: Iterable[str]
) -> list[str]:
    """Return those of these changed files that are not known to be harmless. `given` is as for `Reach`."""
    reach = cache(partial(Reach, suite, head, given))

    def is_harmless(path: str) -> bool:
        old, new = base.kind(path), head.kind(path)
        if is_prose(path):
            return {old, new} <= {"file", None} and not reach().may_read(path)
        if path.endswith(".py") and old == new and new in ("file", "program"):
            before, after = (code_hash(tree.read(path) or b"\0") for tree in (base, head))
            return before is not None and before == after and not reach().may_read(path)
        return False

    return [path for path in paths if not is_harmless(path)]
