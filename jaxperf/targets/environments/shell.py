"""Which of the shell's variables are settings of a side, which belong to the host, and which jaxperf overrides."""

import re
from collections.abc import Mapping

from jaxperf.probe.protocol import OPTIONS

_SETTING = re.compile(
    r"(JAX|XLA|PJRT|TF_XLA|OMP|KMP|GOMP|MALLOC)_\w+|\w+_NUM_THREADS|VECLIB_MAXIMUM_THREADS|NPROC"
    rf"|PYTHON(PATH|OPTIMIZE|MALLOC|DEVMODE|HASHSEED)|{OPTIONS}"
)
_OF_THE_HOST = re.compile(
    r"(LC|XDG|SSH|TERM|PYTEST|JAXPERF|DASK|CONDA|LD|DYLD)(_\w*)?|PYTHON\w*|(OLD)?PWD|SHLVL|SHELL|_"
    r"|(C|CD|CLASS|F|GO|HOME|INFO|LIB|LOC|MAN|MODULE|NLS)?PATH(EXT)?"
    r"|HOME|(LOG|USER|L|HOST)NAME|USER|LANG(UAGE)?|TMP(DIR)?|TEMP|COLUMNS|LINES|COLORTERM|(NO|FORCE)_COLOR"
    r"|(WAYLAND_)?DISPLAY|VIRTUAL_ENV|CUDA_VISIBLE_DEVICES|MPLBACKEND"
)
_DECIDED_BY_US = {
    "JAX_PLATFORMS": "--device chooses the device",
    "JAX_PLATFORM_NAME": "--device chooses the device",
    "JAX_COMPILATION_CACHE_DIR": "a cache would hide compilation",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "both sides must fit on one GPU",
    "MPLBACKEND": "a window would stop the program",
}


def is_setting(name: str) -> bool:
    """Whether it steers JAX, threads, the allocator or Python. A side gets those only through its spec."""
    return bool(_SETTING.fullmatch(name))


def is_input(name: str) -> bool:
    """Whether a program that reads it is asking what to do, and not where it runs."""
    return not is_setting(name) and not _OF_THE_HOST.fullmatch(name)


def settings_of(shell: Mapping[str, str]) -> dict[str, str]:
    """Return the shell's settings that hold for the user's own code, as if given with --env."""
    return {
        name: value
        for name, value in shell.items()
        if value and is_setting(name) and name not in _DECIDED_BY_US
    }


def overridden(shell: Mapping[str, str], chosen: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    """Name each of the shell's settings that a process does not get. `chosen` are the side's, and `given` all."""
    lost = [
        name
        for name, value in sorted(shell.items())
        if value and (is_setting(name) or name in _DECIDED_BY_US) and name not in chosen
        if given.get(name, "").partition(",")[0].lower() != value.partition(",")[0].lower()
    ]
    notes = [
        f"The shell's {name} is overridden, as {_DECIDED_BY_US[name]}."
        for name in lost
        if name in _DECIDED_BY_US
    ]
    if others := [name for name in lost if name not in _DECIDED_BY_US]:
        notes.append(
            f"Ignoring the inherited {', '.join(others)}. To measure with a setting, pass --env NAME=VALUE."
        )
    return notes
