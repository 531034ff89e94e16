"""Finds an interpreter of a given version: on PATH, among pyenv's versions, or through uv."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from jaxperf import processes
from jaxperf.errors import BuildError, UnreachableError
from jaxperf.progress import log
from jaxperf.targets.versions.resolver import uv

_IDENTIFY = (
    "import sys, sysconfig; print(sys.implementation.name, '%d.%d' % sys.version_info[:2],"
    "bool(sysconfig.get_config_var('Py_GIL_DISABLED')), sys._base_executable, sep='|')"
)


def _candidates(version: str) -> Iterator[Path]:
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        yield Path(sys.executable)
    for folder in os.get_exec_path():
        yield Path(folder, f"python{version}")
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python{version}"), reverse=True)
    try:
        yield Path(
            uv("python", "find", "--managed-python", "--no-project", version, doing="finding Python").strip()
        )
    except BuildError:
        return


@cache
def installed_python(version: str) -> Path | None:
    for candidate in _candidates(version):
        # A pyenv shim is on PATH even when it cannot run.
        if candidate.is_file() and os.access(candidate, os.X_OK):
            *identity, base = processes.run([candidate, "-I", "-c", _IDENTIFY]).stdout.strip().split("|", 3)
            if identity == ["cpython", version, "False"]:
                return Path(base).resolve()
    return None


def choose_python(versions: Sequence[str], needed_by: str) -> str:
    """The first of `versions` that is installed. With none, uv downloads the first."""
    for version in versions:
        if installed_python(version):
            return version
    log.info(f"Downloading Python {versions[0]} for {needed_by}")
    try:
        uv("python", "install", "--no-bin", versions[0], doing="downloading Python")
    except BuildError as error:
        raise UnreachableError(
            f"{needed_by} needs Python {' or '.join(versions)}. None is on PATH or among pyenv's versions, and "
            f"uv could not download one. Install it, for example with `pyenv install {versions[0]}` or "
            f"`uv python install {versions[0]}`."
        ) from error
    installed_python.cache_clear()
    return versions[0]
