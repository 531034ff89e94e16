"""Has Linux deny this process and its children every write outside some folders. It needs no privilege."""

import ctypes
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

OF_THE_SYSTEM = ("/dev", "/proc")
"""Programs must be able to write to devices, to shared memory and to their own settings."""
_PR_SET_NO_NEW_PRIVS = 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITING_A_FILE = 1 << 1 | 1 << 14
_CHANGING_A_FOLDER = sum(1 << bit for bit in range(4, 14))
_VERSION_WITH_TRUNCATION = 3
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    """Raise the error of a system call that has failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def is_available() -> bool:
    if sys.platform != "linux":
        return False
    return int(libc.syscall(_CREATE_RULESET, None, 0, 1)) >= _VERSION_WITH_TRUNCATION


def _all_but(path: Path, guarded: Sequence[Path]) -> Iterator[Path]:
    """Landlock can only allow, so for a project in /dev/shm this lists what lies beside the way to it."""
    if not any(folder.is_relative_to(path) for folder in guarded):
        yield path
    elif path not in guarded:
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _all_but(entry, guarded)


def allow_only(writable: Sequence[str], guarded: Sequence[str]) -> None:
    """From now on only the `writable` paths can be changed, and those of the system that are not `guarded`."""
    everything = ctypes.c_uint64(_WRITING_A_FILE | _CHANGING_A_FOLDER)
    rules = checked(libc.syscall(_CREATE_RULESET, ctypes.byref(everything), ctypes.c_size_t(8), 0))
    of_the_system = (path for top in OF_THE_SYSTEM for path in _all_but(Path(top), [*map(Path, guarded)]))
    for path in (*map(Path, writable), *of_the_system):
        with suppress(OSError):  # It may be gone, or be closed to us.
            descriptor = os.open(path, os.O_PATH)
            rights = everything.value if path.is_dir() else _WRITING_A_FILE
            rule = rights.to_bytes(8, sys.byteorder) + descriptor.to_bytes(4, sys.byteorder)
            libc.syscall(_ADD_RULE, rules, 1, rule, 0)
            os.close(descriptor)
    checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    checked(libc.syscall(_RESTRICT_SELF, rules, 0))
    os.close(rules)
