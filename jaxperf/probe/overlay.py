"""Makes every file system read-only for this process and its children, and lays writable overlays over some folders."""

import ctypes
import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxperf.probe.landlock import OF_THE_SYSTEM, checked, libc

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_MS_NOSUID_NODEV_NOEXEC = 0xE
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
_PR_CAPBSET_DROP, _CAP_SYS_PTRACE, _CAPABILITIES_VERSION = 24, 19, 0x20080522
_SHARED_MEMORY = "/dev/shm"
_is_privileged = False


@contextmanager
def _pinned(path: str | Path) -> Iterator[str]:
    """Yield a name for the path that needs no quoting, and still leads there once the path is covered."""
    descriptor = os.open(path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    arguments = (os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags))
    checked(libc.mount(*arguments, options.encode()))


def _remount(point: str, flags: int) -> None:
    kept = os.statvfs(point).f_flag & _MS_NOSUID_NODEV_NOEXEC  # An ordinary user may not drop these.
    _mount("none", point, "", _MS_REMOUNT | _MS_BIND | kept | flags)


def _bind(source: str, target: str, is_writable: bool = False) -> None:
    _mount(source, target, "", _MS_BIND | _MS_REC)
    if is_writable:
        with suppress(PermissionError):  # It is read-only for the user too.
            _remount(target, 0)


def mount_points() -> list[str]:
    with suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
        return [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), line.split()[4]) for line in lines]
    return []


def is_read_only(path: str) -> bool:
    existing = next(step for step in (Path(path), *Path(path).parents) if os.path.exists(step))
    return bool(os.statvfs(existing).f_flag & os.ST_RDONLY)


def _copying_across_layers(rename: Callable[..., None]) -> Callable[..., None]:
    """The user's program expects to rename as it does on one disk.

    But no file can move from one overlay to another, and an ordinary user's overlay cannot rename a real folder.
    """

    def renaming(source: Any, target: Any, **options: Any) -> None:
        try:
            rename(source, target, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or options:
                raise
            import shutil

            is_folder = os.path.isdir(source) and not os.path.islink(source)
            with suppress(FileNotFoundError):
                os.rmdir(target) if is_folder else os.unlink(target)
            if is_folder:
                shutil.copytree(source, target, symlinks=True)
                shutil.rmtree(source)
            else:
                shutil.copy2(source, target, follow_symlinks=False)
                os.unlink(source)

    return renaming


def _leave_the_shared_mounts() -> None:
    global _is_privileged
    user, group = os.geteuid(), os.getegid()
    if not (_is_privileged := libc.unshare(_CLONE_NEWNS) == 0):
        checked(libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    os.rename, os.replace = map(_copying_across_layers, (os.rename, os.replace))
    _mount("none", "/", "", _MS_REC | _MS_PRIVATE)


def _give_up_tracing() -> None:
    """Root could otherwise reach the real files through another process's /proc/PID/root."""
    libc.prctl(_PR_CAPBSET_DROP, *map(ctypes.c_ulong, (_CAP_SYS_PTRACE, 0, 0, 0)))
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION), (ctypes.c_uint32 * 6)()
    checked(libc.capget(header, sets))
    sets[:3] = [capabilities & ~(1 << _CAP_SYS_PTRACE) for capabilities in sets[:3]]
    checked(libc.capset(header, sets))


def _make_all_read_only(points: Sequence[str]) -> None:
    attributes = (ctypes.c_uint64 * 4)(_MS_RDONLY)
    if libc.syscall(_MOUNT_SETATTR, _AT_FDCWD, b"/", _AT_RECURSIVE, attributes, ctypes.c_size_t(32)) < 0:
        for point in points:  # Before Linux 5.12 each needs a call of its own.
            if os.path.exists(point) and not is_read_only(point):
                _remount(point, _MS_RDONLY)
    for point in OF_THE_SYSTEM:
        with suppress(OSError):
            _remount(point, 0)


def _new_layer(folder: str, place: str) -> Path:
    layer = Path(place, str(len(os.listdir(place))))
    for name in ("upper", "work"):
        (layer / name).mkdir(parents=True)
    (layer / "upper").chmod(os.stat(folder).st_mode & 0o1777 | 0o700)
    (layer / "covers").write_bytes(os.fsencode(folder))
    return layer


def changes_in(place: str) -> Iterator[tuple[str, str]]:
    """Yield each real folder that a process's view covered, and the folder that holds what it wrote there."""
    for note in Path(place).glob("*/covers"):
        yield os.fsdecode(note.read_bytes()), str(note.with_name("upper"))


def cover(folder: str, place: str, real: str | None = None) -> None:
    """Lay an overlay over the folder. `real` leads to the folder itself, if something covers it already."""
    layer = _new_layer(folder, place)
    with _pinned(real or folder) as lower, _pinned(layer / "upper") as upper, _pinned(layer / "work") as work:
        # Without `volatile`, the end of each process would flush the whole disk.
        options = f"lowerdir={lower},upperdir={upper},workdir={work},volatile"
        options += ",redirect_dir=on" if _is_privileged else ",userxattr"
        _mount("overlay", folder, "overlay", 0, options)


def _show_entries(real: str, folder: str) -> None:
    """Fill an empty folder that covers the real one with the real one's entries, all read-only."""
    for entry in os.scandir(real):
        own = Path(folder, entry.name)
        with suppress(OSError):  # It may be gone, or be closed to us.
            if entry.is_symlink():
                own.symlink_to(os.readlink(entry))
                continue
            own.mkdir() if entry.is_dir() else own.touch()
            _bind(entry.path, str(own))


def is_foreign(found: os.stat_result) -> bool:
    """Whether an ordinary user's overlay cannot change this file or folder, as it knows only one user and group."""
    return (found.st_uid, found.st_gid) != (os.geteuid(), os.getegid())


def _is_reached(folder: str, real: str, overlays: Sequence[str]) -> bool:
    """Whether one of the overlays serves the folder already. A program can rename files only within one overlay."""
    above = [Path(top) for top in overlays if Path(folder).is_relative_to(top)]
    if not above or _is_privileged:
        return bool(above)
    steps = len(Path(folder).relative_to(above[-1]).parts)
    return not any(is_foreign(os.stat(real + "/.." * step)) for step in range(steps))


def _sockets() -> list[str]:
    """Return the paths at which servers listen. One cannot connect to them through an overlay."""
    with suppress(OSError):
        lines = os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()
        paths = {"/" + line.partition(" /")[2] for line in lines if " /" in line}
        return [path for path in paths if not path.startswith("/run/")]
    return []


def enter(
    place: str, folders: Sequence[str], others: Sequence[str], homes: Sequence[str], shared: Sequence[str]
) -> None:
    """Cover the `folders`, and as many of the `others` as can be. The `shared` paths stay real and writable.

    New entries can be made in the `homes` even where no overlay fits.
    """
    points = mount_points()
    _leave_the_shared_mounts()
    _make_all_read_only(points)
    _bind(place, place, is_writable=True)
    sockets, descriptors = _sockets(), {}
    for path in {place, _SHARED_MEMORY, *folders, *others, *shared, *sockets}:
        with suppress(OSError):
            descriptors[path] = os.open(path, os.O_PATH)
    real = {path: f"/proc/self/fd/{descriptor}" for path, descriptor in descriptors.items()}
    if _SHARED_MEMORY in real:
        _mount("tmpfs", _SHARED_MEMORY, "tmpfs", 0)
        _show_entries(real[_SHARED_MEMORY], _SHARED_MEMORY)
    overlays: list[str] = []
    for folder in sorted({*folders, *(path for path in others if path in real)}):
        try:
            if any(point.startswith(folder + os.sep) for point in points):
                raise OSError(errno.EBUSY, "an overlay would hide what is mounted within the folder")
            if not _is_reached(folder, real[folder], overlays):
                cover(folder, real[place], real[folder])
                overlays.append(folder)
        except OSError:
            if folder in folders:
                raise
            if folder in homes:
                _bind(str(_new_layer(folder, real[place]) / "upper"), folder)
                _show_entries(real[folder], folder)
    for path in sockets:
        if path in real and any(map(Path(path).is_relative_to, overlays)):
            with suppress(OSError):
                _bind(real[path], path)
    for path in sorted({place, *shared} & real.keys()):
        _bind(real[path], path, is_writable=True)
    for descriptor in descriptors.values():
        os.close(descriptor)
    _give_up_tracing()
