"""The --accept file: slowdowns that are known and tolerated."""

import re
from pathlib import Path

import json5

from jaxperf.errors import JaxperfError

MAX_BYTES = 100_000
_LINE = re.compile(r"(.+?)\s*[\s=:]\s*(\d+(?:\.\d+)?)x?")


def _without_comment(line: str) -> str:
    """A name such as `a.jit(step #2)` holds a `#`, so `#2` begins a comment only after a whole entry."""
    for mark in re.finditer(r"(^|\s)#", line):
        before = line[: mark.start()].strip()
        is_whole = not before or (_LINE.fullmatch(before) and before.count("(") <= before.count(")"))
        if is_whole or not line[mark.end() :][:1].isdigit():
            return before
    return line.strip()


def _parse_lines(path: Path, text: str) -> dict[str, object]:
    accepted: dict[str, object] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if entry := _without_comment(line):
            if not (match := _LINE.fullmatch(entry)):
                raise JaxperfError(
                    f"{path}, line {number}: write a benchmark's name and a ratio, as in `NAME 1.5`."
                )
            accepted[match[1]] = float(match[2])
    return accepted


def read_accepted(path: Path) -> dict[str, float]:
    """Lines of `NAME RATIO`, or a JSON object of the same."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise JaxperfError(f"--accept needs a file of at most {MAX_BYTES // 1000} kB, and {path} is not one.")
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        is_json = path.suffix == ".json" or text.lstrip().startswith("{")
        entries = json5.loads(text) if is_json else _parse_lines(path, text)
    except (ValueError, RecursionError) as error:
        raise JaxperfError(f"Cannot read {path}: {error}. Mend it, and save it as UTF-8.") from None
    if not isinstance(entries, dict):
        raise JaxperfError(f'{path} must hold one object, as in {{"NAME": 1.5}}.')
    for name, ratio in entries.items():
        if isinstance(ratio, bool) or not isinstance(ratio, (int, float)) or not ratio >= 1:
            raise JaxperfError(f"{path}: {name} needs a ratio of at least 1, such as 1.5, not {ratio!r}.")
    return {name: float(str(ratio)) for name, ratio in entries.items()}
