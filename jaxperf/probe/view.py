"""Puts this process into a private view of the user's folders.

An overlay keeps every path as it is. Where the system allows none, the process moves into a mirror that
`Mirror` has made, and Landlock keeps it from writing to the real folders.
"""

import ctypes
import errno
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxperf.probe.protocol import VIEW, Layout

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_PR_SET_NO_NEW_PRIVS = 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITING_A_FILE = 1 << 1 | 1 << 14
_CHANGING_A_FOLDER = sum(1 << bit for bit in range(4, 14))
_LANDLOCK_WITH_TRUNCATION = 3
_SPARE = ".jaxperf"
_libc = ctypes.CDLL(None, use_errno=True)
_layout: Layout | None = None
_is_privileged = False


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _pinned(path: str) -> str:
    """Return a name for the folder that needs no quoting, and still leads there once it is covered."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    arguments = (os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags))
    _checked(_libc.mount(*arguments, options.encode()))


def _copying_across_layers(rename: Callable[..., None]) -> Callable[..., None]:
    """An unprivileged overlay cannot rename a folder of the lower layer, but the user's program expects to."""

    def renaming(source: Any, target: Any, **options: Any) -> None:
        try:
            rename(source, target, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or options or not os.path.isdir(source):
                raise
            import shutil

            with suppress(FileNotFoundError):
                os.rmdir(target)
            shutil.copytree(source, target, symlinks=True)
            shutil.rmtree(source)

    return renaming


def _leave_the_shared_mounts() -> None:
    global _is_privileged
    user, group = os.geteuid(), os.getegid()
    if not (_is_privileged := _libc.unshare(_CLONE_NEWNS) == 0):
        _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        os.rename, os.replace = map(_copying_across_layers, (os.rename, os.replace))
    _mount("none", "/", "", _MS_REC | _MS_PRIVATE)


def _mounts_within(folder: str) -> bool:
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    points = (re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), line.split()[4]) for line in lines)
    return any(point.startswith(folder + os.sep) for point in points)


def _cover(folder: str, place: str) -> None:
    layer = Path(place, str(len(os.listdir(place))))
    for name in ("upper", "work"):
        (layer / name).mkdir(parents=True)
    lower, upper, work = map(_pinned, (folder, f"{layer}/upper", f"{layer}/work"))
    # Without `volatile`, the end of each process would flush the whole disk.
    options = f"lowerdir={lower},upperdir={upper},workdir={work},volatile"
    _mount(
        "overlay", folder, "overlay", 0, options + (",redirect_dir=on" if _is_privileged else ",userxattr")
    )


def _enter_overlay(layout: Layout) -> None:
    if any(map(_mounts_within, layout["folders"])):
        raise OSError(errno.EBUSY, "an overlay would hide what is mounted within the folder")
    _leave_the_shared_mounts()
    shared = {path: _pinned(path) for path in layout["shared"] if is_covered(path)}
    for folder in layout["folders"]:
        _cover(folder, layout["place"])
    for path, real in shared.items():
        _mount(real, path, "", _MS_BIND)


def has_landlock() -> bool:
    return (
        sys.platform == "linux"
        and int(_libc.syscall(_CREATE_RULESET, None, 0, 1)) >= _LANDLOCK_WITH_TRUNCATION
    )


def _all_but(folders: list[str]) -> Iterator[str]:
    """Landlock can only allow, so list everything that lies beside the way to these folders."""
    above = {parent for folder in folders for parent in Path(folder).parents}
    for parent in above:
        with suppress(OSError):
            beside = (path for path in parent.iterdir() if path not in above and not path.is_symlink())
            yield from (str(path) for path in beside if str(path) not in folders)


def _forbid_writing(layout: Layout) -> None:
    everything = ctypes.c_uint64(_WRITING_A_FILE | _CHANGING_A_FOLDER)
    rules = _checked(_libc.syscall(_CREATE_RULESET, ctypes.byref(everything), ctypes.c_size_t(8), 0))
    for path in (*_all_but(layout["folders"]), layout["place"], *layout["shared"]):
        with suppress(OSError):  # It may be gone, or be closed to us.
            descriptor = os.open(path, os.O_PATH)
            rights = everything.value if os.path.isdir(path) else _WRITING_A_FILE
            rule = rights.to_bytes(8, sys.byteorder) + descriptor.to_bytes(4, sys.byteorder)
            _libc.syscall(_ADD_RULE, rules, 1, rule, 0)
            os.close(descriptor)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_libc.syscall(_RESTRICT_SELF, rules, 0))


def _enter_mirror(layout: Layout) -> None:
    if has_landlock():
        _forbid_writing(layout)
    sys.path[:] = map(inside, sys.path)
    # No file can be made in a folder on the way to a guarded one, as /tmp may be.
    temporary = os.path.realpath(os.environ.get("TMPDIR", "/tmp"))
    if any(Path(folder).is_relative_to(temporary) for folder in layout["folders"]):
        os.environ["TMPDIR"] = layout["place"] + temporary


def adopt() -> Layout | None:
    """Take note of the view that this process was given. A child of a worker is in it already."""
    global _layout
    layout: Layout | None = json.loads(os.environ.get(VIEW, "null"))
    _layout = layout
    return layout


def enter() -> None:
    """Call this before any thread starts. Does nothing for a process that was given no view."""
    if layout := adopt():
        working_folder = os.getcwd()
        (_enter_mirror if layout["is_mirror"] else _enter_overlay)(layout)
        os.chdir(inside(working_folder))


def is_covered(real_path: str) -> bool:
    return bool(_layout and any(f"{real_path}/".startswith(f"{folder}/") for folder in _layout["folders"]))


def is_private(resolved_path: str) -> bool:
    """Whether a change at this path, which holds no link, stays within this process's view."""
    if _layout and _layout["is_mirror"]:
        return resolved_path.startswith(_layout["place"] + os.sep)
    return is_covered(resolved_path)


def is_spare(path: str) -> bool:
    """Whether the path lies in a folder that `private_folder` made."""
    return bool(_layout and path.startswith(f"{_layout['place']}/{_SPARE}/"))


def escapes(path: str) -> bool:
    """Whether a write to this absolute path would go round the view, and reach a covered folder itself."""
    if not _layout or not _layout["is_mirror"] or path.startswith((_layout["place"], *_layout["shared"])):
        return False
    return is_covered(os.path.realpath(path))


def inside(text: str) -> str:
    """Return the text with each path into a covered folder as this process must spell it."""
    if not _layout or not _layout["is_mirror"]:
        return text
    place, folders = _layout["place"], "|".join(map(re.escape, _layout["folders"]))
    return re.sub(rf"(?<![^=:,])({folders})(?![^/])", lambda found: place + found[1], text)


def outside(text: str) -> str:
    """Undo `inside`."""
    return text.replace(_layout["place"], "") if _layout and _layout["is_mirror"] else text


def private_folder(shared: Path) -> Path:
    """Return a folder that starts as this one of ours is, and whose changes no other process sees."""
    if not _layout:
        return shared
    if not _layout["is_mirror"]:
        _cover(str(shared), _layout["place"])
        return shared
    import shutil

    return Path(shutil.copytree(shared, Path(_layout["place"], _SPARE, shared.name), symlinks=True))


def run_command() -> None:
    """Enter the view, and become the command in `sys.argv`, if there is one."""
    enter()
    if command := list(map(inside, sys.argv[1:])):
        os.execv(command[0], command)
