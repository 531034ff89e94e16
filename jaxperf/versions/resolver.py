"""Runs uv to turn requirements into exact pins."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TypeVar, cast

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from jaxperf import processes
from jaxperf.errors import BuildError, NoSolutionError, UnreachableError
from jaxperf.files import cache_dir, digest, write_atomically
from jaxperf.redact import without_credentials
from jaxperf.versions import index

# Package name to version, or to the address of a wheel.
Pins = dict[str, str]
T = TypeVar("T")

DAY = 24 * 3600
_COMPILED = ("jaxlib", "numpy", "scipy", "ml-dtypes")


def uv(*arguments: str | Path, doing: str, variables: Mapping[str, str] | None = None) -> str:
    # Away from the user's project, whose [tool.uv] overrides could move our pins.
    cache_dir().mkdir(parents=True, exist_ok=True)
    command = [find_uv_bin(), "--color=never", "--no-progress", *arguments]
    done = processes.run(command, env=index.uv_variables() | dict(variables or {}), cwd=cache_dir())
    if done.returncode == 0:
        return done.stdout
    said = without_credentials(done.stderr[max(done.stderr.find("error:"), 0) :].strip())[:2000]
    if "No space left" in said:
        raise UnreachableError(
            f"The disk filled up while {doing}. Free space with `jaxperf cache prune --all` and "
            "`uv cache prune`, or set JAXPERF_CACHE to a folder on a larger disk."
        )
    if any(sign in said for sign in ("Failed to fetch", "Failed to download", "network was disabled")):
        raise UnreachableError(
            f"The package index is out of reach while {doing}. Check the network and PIP_INDEX_URL or "
            f"UV_DEFAULT_INDEX, then run the command again. uv said:\n{said}"
        )
    kind = NoSolutionError if "No solution found" in said else BuildError
    raise kind(f"Failed while {doing}. uv said:\n{said}")


def requirement_lines(pins: Mapping[str, str]) -> list[str]:
    return [f"{name} @ {pin}" if "://" in pin else f"{name}=={pin}" for name, pin in sorted(pins.items())]


def resolve(
    requirements: Sequence[str],
    python: str,
    *,
    as_of: date | None = None,
    undated: Sequence[str] = (),
    preferred: Mapping[str, str] | None = None,
    constraints: Sequence[str] = (),
    overrides: Sequence[str] = (),
    options: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> Pins:
    """Pins for Python X.Y, using only uploads up to `as_of`, except for the packages in `undated`.

    A package keeps its `preferred` version wherever that fits.
    """
    arguments = [f"--only-binary={name}" for name in _COMPILED]
    if as_of:
        arguments.append(f"--exclude-newer={as_of}T23:59:59Z")
        arguments += [f"--exclude-newer-package={name}=false" for name in ("jaxlib", *undated)]
    with tempfile.TemporaryDirectory() as folder:
        wanted = Path(folder, "requirements.in")
        wanted.write_text("\n".join(requirements), "utf-8")
        lists = {
            "output-file": requirement_lines(preferred or {}),
            "constraints": constraints,
            "overrides": overrides,
        }
        for option, listed in lists.items():
            if listed:
                (file := Path(folder, f"{option}.txt")).write_text("\n".join(listed), "utf-8")
                arguments.append(f"--{option}={file}")
        output = uv(
            *("pip", "compile", wanted, "--no-header", "--no-annotate"),
            *(f"--python={sys.executable}", f"--python-version={python}", *arguments, *options),
            doing=f"resolving packages for Python {python}",
            variables=variables,
        )
    lines = (line.partition(" @ " if " @ " in line else "==") for line in output.splitlines())
    return {canonicalize_name(name): pin.strip() for name, found, pin in lines if found}


def answer_file(question: object) -> Path:
    return cache_dir() / "answers" / f"{digest(question)}.json"


def remembered(question: object, answer: Callable[[], T], max_age: float = DAY) -> T:
    """An answer from the index, kept for `max_age` seconds, and longer while the index is out of reach."""
    path = answer_file([question, index.fingerprint()])
    try:
        known = [cast(T, json.loads(path.read_bytes()))]
        if time.time() - path.stat().st_mtime < max_age:
            return known[0]
    except (OSError, ValueError):
        known = []
    try:
        fresh = answer()
    except BuildError as error:
        if known and not isinstance(error, NoSolutionError):
            return known[0]
        raise
    write_atomically(path, json.dumps(fresh))
    return fresh


def forget_answers() -> None:
    for path in (cache_dir() / "answers").glob(f"{'[0-9a-f]' * 16}.json"):
        path.unlink(missing_ok=True)
