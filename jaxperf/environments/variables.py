"""The environment variables of a measured process."""

import importlib.util
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from jaxperf import processes
from jaxperf.files import cache_dir, digest, locked, write_atomically
from jaxperf.probe.identity import INSTALLED, TOOLS
from jaxperf.probe.protocol import CHECKS, OPTIONS, PROGRAMS
from jaxperf.progress import log
from jaxperf.versions.resolver import answer_file

_SKEWING = (OPTIONS, "JAX_", "XLA_", "PJRT_", "PYTHONPATH", "PYTHONOPTIMIZE", "PYTHONMALLOC", "PYTHONDEVMODE")
_DEFAULTS = {
    # BLAS threads spin after their work, and make small solves 200x slower in one process but not the next.
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "MPLBACKEND": "Agg",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONIOENCODING": "utf-8",
}


def inside_code() -> Path:
    """A folder that lends jaxperf, asv_runner and Pympler to any Python without installing anything."""
    specs = [importlib.util.find_spec(name) for name in ("jaxperf", "asv_runner", "pympler")]
    packages = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    folder = cache_dir() / "inside" / digest([str(package) for package in packages])
    with locked(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        for package in packages:
            if not (folder / package.name).is_symlink():
                (folder / package.name).symlink_to(package)
    return folder


@cache
def compile_inside_code(python: Path, version: str) -> None:
    """Workers write no bytecode, so each would compile this code again. Does nothing if it is unchanged."""
    packages = [link.resolve() for link in inside_code().iterdir()]
    sources = sorted((str(file), file.stat().st_mtime_ns) for one in packages for file in one.rglob("*.py"))
    if not (mark := answer_file(["compiled", version, sources])).exists():
        processes.run([python, "-I", "-m", "compileall", "-qq", *packages])
        with suppress(OSError):
            write_atomically(mark, "true")


@cache
def _say_ignored(names: tuple[str, ...]) -> None:
    log.warning(
        f"Ignoring the inherited {', '.join(names)}. To measure with a setting, pass --env NAME=VALUE."
    )


def merged(*layers: Mapping[str, str]) -> dict[str, str]:
    """Later layers win, except that XLA's flags and JAX's options add up."""
    result = {name: value for layer in layers for name, value in layer.items()}
    for name in result.keys() & {"XLA_FLAGS", OPTIONS}:
        result[name] = " ".join(layer[name] for layer in layers if name in layer)
    return result


def process_variables(
    python: Path, device: str, size: str, chosen: Mapping[str, str], jax_folder: Path | None = None
) -> dict[str, str]:
    skewing = {name for name in os.environ if name.startswith(_SKEWING)}
    if ignored := tuple(sorted(name for name in skewing if name not in chosen and os.environ[name])):
        _say_ignored(ignored)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in {*skewing, "PYTHONHOME", INSTALLED, TOOLS, PROGRAMS, CHECKS}
    }
    ours = {
        "JAX_PLATFORMS": "cuda" if device == "gpu" else "cpu",
        "JAXPERF_SIZE": size,
        "PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()]),
    }
    search_path = filter(None, (jax_folder, inside_code(), chosen.get("PYTHONPATH")))
    return {**inherited, **_DEFAULTS, **ours, **chosen, "PYTHONPATH": os.pathsep.join(map(str, search_path))}


def able_to_load(jaxlib: str, variables: Mapping[str, str]) -> dict[str, str]:
    """jaxlib 0.5.1 asks for an executable stack, which glibc refuses from 2.41 on. Older ones ignore the tunable."""
    tunables = filter(None, (variables.get("GLIBC_TUNABLES"), "glibc.rtld.execstack=2"))
    return {**variables, "GLIBC_TUNABLES": ":".join(tunables)} if jaxlib == "0.5.1" else dict(variables)
