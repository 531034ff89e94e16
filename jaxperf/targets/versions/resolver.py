"""Runs uv to turn requirements into exact pins."""

import json
import os
import re
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from jaxperf import processes
from jaxperf.errors import BuildError, NoSolutionError, UnreachableError
from jaxperf.files import cache_dir, digest, write_atomically
from jaxperf.redact import without_credentials
from jaxperf.targets.versions import index

# Package name to version, or to the address of a wheel.
Pins = dict[str, str]
T = TypeVar("T")

DAY = 24 * 3600
_COMPILED = ("jaxlib", "numpy", "scipy", "ml-dtypes")
# No release asks for a later Python than the first. One that has only compiled wheels needs the second.
_ANY_PYTHON = ("3.99", f"{sys.version_info.major}.{sys.version_info.minor}")
# For questions that a command can do without.
_IMPATIENT = {"UV_HTTP_RETRIES": "1", "UV_HTTP_TIMEOUT": "15"}


class Upload(NamedTuple):
    version: str
    date: str | None


def uv(
    *arguments: str | Path,
    doing: str,
    variables: Mapping[str, str] | None = None,
    launcher: Sequence[str] = (),
) -> str:
    # Away from the user's project, whose [tool.uv] overrides could move our pins.
    cache_dir().mkdir(parents=True, exist_ok=True)
    command, inherited = [find_uv_bin(), "--color=never", "--no-progress", *arguments], dict(os.environ)
    if arguments[0] in ("pip", "build"):
        command, inherited = [*command, *index.settings().options], dict(index.settings().variables)
    elif config := inherited.get("UV_CONFIG_FILE"):
        inherited["UV_CONFIG_FILE"] = os.path.abspath(config)
    # These are meant for the user's own project, and uv refuses them beside our options.
    for name in ("UV_NO_SYNC", "UV_LOCKED", "UV_FROZEN", "UV_REQUIRE_HASHES"):
        inherited.pop(name, None)
    done = processes.run([*launcher, *command], env=inherited | dict(variables or {}), cwd=cache_dir())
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
    if "authentication credentials" in said or "403 Forbidden" in said:
        raise UnreachableError(
            f"The package index refused us while {doing}. Check its user name and password. uv said:\n{said}"
        )
    kind = NoSolutionError if "No solution found" in said else BuildError
    raise kind(f"Failed while {doing}. uv said:\n{said}")


def requirement_lines(pins: Mapping[str, str]) -> list[str]:
    return [f"{name} @ {pin}" if "://" in pin else f"{name}=={pin}" for name, pin in sorted(pins.items())]


def _compile(
    requirements: Sequence[str], python: str, *options: str, variables: Mapping[str, str] | None
) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".in", encoding="utf-8") as wanted:
        print(*requirements, sep="\n", file=wanted, flush=True)
        return uv(
            *("pip", "compile", wanted.name, "--no-header", "--no-annotate"),
            *(f"--python={sys.executable}", f"--python-version={python}", *options),
            doing=f"resolving packages for Python {python}",
            variables=variables,
        )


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
        lists = {
            "output-file": requirement_lines(preferred or {}),
            "constraints": constraints,
            "overrides": overrides,
        }
        for option, listed in lists.items():
            if listed:
                (file := Path(folder, f"{option}.txt")).write_text("\n".join(listed), "utf-8")
                arguments.append(f"--{option}={file}")
        output = _compile(requirements, python, *arguments, *options, variables=variables)
    # The user's configuration may add hashes, markers and options to the pins.
    plain = (re.split(r"\s+(?:\\$|;|--hash)", line)[0] for line in output.splitlines() if line[:1].isalnum())
    lines = (line.partition(" @ " if " @ " in line else "==") for line in plain)
    return {canonicalize_name(name): pin.strip() for name, found, pin in lines if found}


def resolve_near(day: date | None, requirements: Sequence[str], python: str, **options: Any) -> Pins:
    """As of that day, or of today where that fails: many private indexes give no upload times."""
    if day:
        with suppress(NoSolutionError):
            return resolve(requirements, python, as_of=day, **options)
    return resolve(requirements, python, **options)


def newest(requirement: str, pythons: Sequence[str] = _ANY_PYTHON) -> Upload | None:
    """The newest release that meets the requirement, on the first of these Pythons that has one."""
    for python in pythons:
        with suppress(NoSolutionError):
            options = ("--no-deps", "--format=pylock.toml", "--prerelease=disallow")
            [package] = tomllib.loads(_compile([requirement], python, *options, variables=_IMPATIENT))[
                "packages"
            ]
            files = [package.get("sdist", {}), *package.get("wheels", ())]
            days = (str(file["upload-time"].date()) for file in files if "upload-time" in file)
            return Upload(package["version"], min(days, default=None))
    return None


def has_wheels(pins: Mapping[str, str], python: str) -> bool:
    """Whether the index has all of these for this platform and Python."""
    try:
        return bool(resolve(requirement_lines(pins), python, options=["--no-deps"], variables=_IMPATIENT))
    except NoSolutionError:
        return False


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
