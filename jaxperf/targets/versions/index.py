"""Where packages come from. uv and pip are each asked for their own settings, and uv's go first."""

import ast
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from jaxperf import processes
from jaxperf.errors import BuildError
from jaxperf.files import cache_dir, digest, write_atomically
from jaxperf.redact import without_credentials

_FROM_PIP = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "proxy": "ALL_PROXY",
    "trusted-host": "UV_INSECURE_HOST",
}
_NOTHING = "nothing ; sys_platform == 'none' and platform_machine == 'none'"
_SYSTEMS = {"darwin": "macOS", "linux": "Linux", "win32": "Windows"}


@dataclass(frozen=True)
class Settings:
    variables: Mapping[str, str]
    """The whole environment for uv."""
    options: Sequence[str]
    """For every uv command that fetches packages."""


def _answer(tool: str, command: Sequence[str | Path], variables: Mapping[str, str], cwd: Path) -> str:
    done = processes.run(command, env=variables, cwd=cwd)
    if done.returncode:
        said = without_credentials((done.stderr or done.stdout).strip()[-1000:])
        raise BuildError(f"Cannot read {tool}'s configuration; mend it. {tool} said:\n{said}")
    return done.stdout


@cache
def _described_by_pip(environment: frozenset[tuple[str, str]]) -> str:
    # Verbose, so that it names its files, and so that a `quiet` among the settings does not hide them all.
    command = [sys.executable, "-P", "-m", "pip", "config", "list", "-vvvv"]
    return _answer("pip", command, dict(environment), Path.cwd())


def _pip_settings() -> dict[str, str]:
    listed = _described_by_pip(frozenset(os.environ.items()))
    found = re.findall(r"^([^.\s]+)\.([\w-]+)=(.*)$", listed, re.MULTILINE)
    return {
        name: " ".join(ast.literal_eval(value).split())
        for wanted in ("global", "install", ":env:")
        for section, name, value in found
        if section == wanted
    }


def _pip_places() -> list[str]:
    """The files that pip reads, and its folders of wheels. They are kept, as pip takes half a second to answer."""
    steering = {
        name: value for name, value in os.environ.items() if name.startswith(("PIP_", "XDG_", "HOME"))
    }
    kept = cache_dir() / "answers" / f"{digest(['pip', sys.prefix, steering])}.json"
    with suppress(OSError, ValueError):
        files, folders, state = json.loads(kept.read_bytes())
        if state == _state_of(files):
            return [*files, *folders]
    files = re.findall("will try loading '(.*)'", _described_by_pip(frozenset(os.environ.items())))
    links = (link.removeprefix("file://") for link in _pip_settings().get("find-links", "").split())
    folders = [link for link in links if "://" not in link]
    with suppress(OSError):
        write_atomically(kept, json.dumps([files, folders, _state_of(files)]))
    return [*files, *folders]


def _state_of(places: Iterable[str]) -> str:
    """A hash of what these files and folders hold."""
    return digest(
        [
            sorted(os.listdir(path)) if path.is_dir() else path.is_file() and path.read_bytes().hex()
            for path in map(Path, places)
        ]
    )


def _described_by_uv(variables: Mapping[str, str], *options: str) -> str:
    """In uv's words: the platform that it resolves for, its indexes and its folders of wheels."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", suffix=".in") as wanted:
        print(_NOTHING, file=wanted, flush=True)
        emitted = (f"--emit-{what}" for what in ("index-url", "find-links", "marker-expression"))
        command = [
            "pip",
            "compile",
            wanted.name,
            f"--python={sys.executable}",
            "--no-header",
            *emitted,
            *options,
        ]
        return _answer("uv", [find_uv_bin(), "--color=never", "--offline", *command], variables, cache_dir())


def _uv_has_an_index(variables: Mapping[str, str]) -> bool:
    bare = {name: value for name, value in variables.items() if not name.startswith("UV_")}
    configured, default = (
        re.findall("^--index-url.*", described, re.MULTILINE)
        for described in (_described_by_uv(variables), _described_by_uv(bare, "--no-config"))
    )
    return configured != default


def _with_absolute_paths(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables with their paths made absolute, as uv runs in another folder."""

    def absolute(listed: str) -> str:
        return ",".join(item if "://" in item else os.path.abspath(item) for item in listed.split(","))

    names = ("UV_FIND_LINKS", "UV_CONFIG_FILE", "SSL_CERT_FILE", "SSL_CLIENT_CERT")
    return {**variables, **{name: absolute(variables[name]) for name in names if variables.get(name)}}


@cache
def _settings(environment: frozenset[tuple[str, str]], working_folder: str) -> Settings:
    pip, own = _pip_settings(), _with_absolute_paths(dict(environment))
    # A local folder that is gone is a warning to pip, and an error to uv.
    links = [link for link in pip.get("find-links", "").split() if "://" in link or Path(link).exists()]
    from_pip = {variable: pip.get(name, "") for name, variable in _FROM_PIP.items()} | {
        "UV_FIND_LINKS": ",".join(links),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if pip.get("extra-index-url") else "",
    }
    no_index = pip.get("no-index", "").lower() in ("1", "y", "yes", "t", "true", "on")
    if (no_index or pip.get("index-url")) and _uv_has_an_index(own):
        no_index = False
    else:
        from_pip["UV_DEFAULT_INDEX"] = pip.get("index-url", "")
    variables = _with_absolute_paths({name: value for name, value in from_pip.items() if value}) | own
    options = ["--no-index"] * no_index
    return Settings(variables, options)


def settings() -> Settings:
    return _settings(frozenset(os.environ.items()), os.getcwd())


@cache
def _own_description(environment: frozenset[tuple[str, str]], working_folder: str) -> str:
    return _described_by_uv(_with_absolute_paths(dict(environment)))


def platform() -> str:
    """The platform that uv resolves for, in words."""
    described = _own_description(frozenset(os.environ.items()), os.getcwd())
    machine, system = (re.search(rf"{name} == '(.*?)'", described) for name in ("machine", "platform"))
    return f"{_SYSTEMS.get(system[1], system[1])} {machine[1]}" if machine and system else "this platform"


def fingerprint() -> str:
    """Changes when the user points us at other packages or another platform, or adds a file to a find-links folder."""
    described = _own_description(frozenset(os.environ.items()), os.getcwd())
    links = re.findall("^--find-links (?:file://)?(.*)", described, re.MULTILINE)
    for_pip = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return digest([described, for_pip, _state_of([*links, *_pip_places()])])
