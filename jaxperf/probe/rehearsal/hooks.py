"""Notes the files, variables and servers that the user's program uses, as lines of a file that outlasts a crash."""

import errno
import json
import linecache
import os
import re
import select
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from types import FrameType
from typing import Any

from jaxperf.probe import own_code, view
from jaxperf.probe.protocol import REHEARSAL, Use, stamp_of
from jaxperf.probe.rehearsal import variables

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__)))) + os.sep
_WATCHING = (f"{_OURS}probe/rehearsal/", f"{_OURS}probe/view.py")
_SYSTEM = (
    "/proc/",
    "/sys/",
    "/dev/",
    "/etc/",
    "/run/",
    "/lib/",
    "/bin/",
    "/usr/bin/",
    "/usr/lib/",
    "/usr/share/",
    f"{sys.base_prefix}/lib/",
)
_ADDRESS = re.compile(r"\b(https?|ftp|gs|s3|file)://")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


@cache
def _acts_for_the_user(file: str, function: str) -> bool | None:
    """Whether a frame is the user's, or surely not. None for a library's, which acts for whoever called it."""
    if file.startswith("<"):
        return False if "importlib" in file else None if file.startswith("<frozen") else True
    if (real := os.path.realpath(file)).startswith(_OURS):
        # Our timing loop may call a library's function directly, and that is the benchmark.
        return True if function == "_loop" else None if real.startswith(_WATCHING) else False
    return own_code.is_own(file) or None


class Hooks:
    def __init__(self, log: str, is_child: bool = False) -> None:
        self._log, self._is_child = log, is_child
        self._noted: set[tuple[Use, str]] = set()
        self._stamps: dict[str, str | None] = {}
        """Each path's state when the program first touched it."""
        self._lock, self._busy = threading.RLock(), threading.local()
        self._scratch = os.environ.get("JAXPERF_SCRATCH", "/dev") + os.sep
        self._variables = dict(os.environ)
        self._copiers: set[str] = set()
        """The files whose code was running when the program copied all of its variables."""
        self._searched: set[str] = set()
        self._native: Any = None
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self._lock, self._native = threading.RLock(), None

    def _is_for_the_user(self) -> bool:
        frame: FrameType | None = sys._getframe()
        while frame:
            if (answer := _acts_for_the_user(frame.f_code.co_filename, frame.f_code.co_name)) is not None:
                return answer
            frame = frame.f_back
        return self._is_child or threading.current_thread() is not threading.main_thread()

    def _note(self, use: Use, name: str, stamp: str | None = None) -> None:
        if (use, name) not in self._noted:
            self._noted.add((use, name))
            with suppress(OSError), open(self._log, "ab", buffering=0) as log:
                log.write(view.outside(json.dumps([use, name, stamp])).encode() + b"\n")

    def _absolute(self, given: Any) -> str | None:
        """Return the path that was meant, or None for a descriptor or a file that is none of the user's."""
        try:
            path = os.path.abspath(os.fsdecode("." if given is None else given))
        except (TypeError, OSError):
            return None
        is_installed = "-packages/" in f"{path}/" or "/__pycache__" in path or own_code.is_library(path)
        is_system = (path.startswith(_SYSTEM) or path in sys.path) and not view.is_covered(view.outside(path))
        return (
            None
            if is_installed or is_system or path.startswith(self._scratch) or view.is_spare(path)
            else path
        )

    def _reading(self, use: Use, given: Any) -> None:
        if not (path := self._absolute(given)) or ("made", path) in self._noted:
            return
        if not self._is_for_the_user():
            if use == "read":
                self._note("incidental", path)
        elif use == "listed":
            self._note(use, path, stamp_of(path, listed=True))
        else:
            stamp = self._stamps.setdefault(path, stamp_of(path))
            self._note("sought" if ("written", path) in self._noted and use == "read" else use, path, stamp)

    def _writing(self, given: Any, replaces: bool, follows: bool = False) -> None:
        """With `follows`, a write to a link changes the file that the link leads to."""
        if not (path := self._absolute(given)):
            return
        folder, name = os.path.split(path)
        resolved = os.path.realpath(path) if follows else os.path.join(os.path.realpath(folder), name)
        if view.denies(resolved):
            if not os.path.isdir(os.path.dirname(resolved)):
                return  # It fails in any case, or the path is relative to a descriptor that the event does not name.
            # The system denies it at any point of the run. Only here can we tell of it if the program carries on.
            self._note("beyond", view.denial(resolved))
            if not view.is_guarded():
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
            return
        self._stamps.setdefault(path, stamp_of(path))
        self._note("written", path)
        if replaces:
            self._noted.add(("made", path))

    def _opening(self, given: Any, mode: Any, flags: int) -> None:
        replaces = bool(flags & (os.O_TRUNC | os.O_EXCL))
        if flags & os.O_ACCMODE != os.O_WRONLY and not replaces:
            self._reading("read", given)
        if flags & _WRITING:
            if path := self._absolute(given):
                self._stamps.setdefault(path, stamp_of(path))
                if not flags & os.O_EXCL:
                    _detach(path, keeps_content=not replaces)
            self._writing(given, replaces, follows=True)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "open", _:
                self._opening(*arguments)
            case "os.listdir" | "os.scandir", _:
                self._reading("listed", arguments[0])
            case "os.mkdir" | "os.remove" | "os.rmdir", (path, *_, -1) if os.path.lexists(path) != (
                event == "os.mkdir"
            ):
                self._writing(path, replaces=False)
            case "os.rename", (source, target, -1, -1):
                self._writing(source, replaces=False)
                self._writing(target, replaces=True)
            case "os.truncate", _:
                self._opening(arguments[0], None, os.O_WRONLY)
            case "sqlite3.connect", (path,) if not os.fsdecode(path).startswith((":memory:", "file:")):
                self._reading("read", path)
            case "subprocess.Popen" | "os.system" | "urllib.Request", _ if _ADDRESS.search(
                str(arguments[:2])
            ):
                self._note("server", "an address")
            case "socket.connect", _ if self._is_for_the_user():
                self._note("server", str(arguments[1]))

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        """Run one of our actions, unless it is our own doing that calls for it."""
        if not getattr(self._busy, "now", False):
            self._busy.now = True
            try:
                action(*arguments)
            finally:
                self._busy.now = False

    def _on_variable(self, name: object, value: str | None) -> None:
        if isinstance(name, str) and self._variables.get(name) == value and self._is_for_the_user():
            self._note("variable", name)

    def _on_copy(self) -> None:
        """What the program takes from a copy of its variables cannot be seen, so its source has to tell."""
        if self._is_for_the_user():
            frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            self._copiers |= {frame.f_code.co_filename for frame in frames}

    def _take_copied_variables(self) -> None:
        modules = {name for use, name in list(self._noted) if use == "code"} if self._copiers else set()
        for file in (self._copiers | modules) - self._searched:
            self._searched.add(file)
            if own_code.is_own(file):
                for name in variables.named_in("".join(linecache.getlines(file)), self._variables):
                    self._note("variable", name)

    def _hook_stat(self) -> None:
        """Python reports no event for it, and it is how a program asks whether a file exists."""
        real = os.stat

        def looking(path: Any, **options: Any) -> Any:
            if options.get("dir_fd") is None:
                self._guarded(self._reading, "sought", path)
            return real(path, **options)

        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            able.add(looking)
        os.stat = looking

    def install(self) -> None:
        events = {
            "open",
            "sqlite3.connect",
            "socket.connect",
            "subprocess.Popen",
            "os.system",
            "urllib.Request",
        }
        events |= {
            f"os.{name}" for name in ("listdir", "scandir", "mkdir", "remove", "rmdir", "rename", "truncate")
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in events:
                self._guarded(self._on_event, event, arguments)

        variables.listen(partial(self._guarded, self._on_variable), partial(self._guarded, self._on_copy))
        self._hook_stat()
        sys.addaudithook(hook)

    def watch_natively(self, folders: Iterable[str]) -> None:
        from jaxperf.probe.rehearsal.native_reads import NativeReads

        self._native = native = NativeReads(folders)

        def keep_up() -> None:
            """The system drops events once 16,384 are waiting."""
            while select.select([native.descriptor], [], []):
                self._guarded(self._take_native_events)

        if native.descriptor >= 0:
            threading.Thread(target=keep_up, daemon=True).start()

    def _take_native_events(self) -> None:
        with self._lock:
            for path, is_written in self._native.events() if self._native else ():
                if is_written:
                    self._note("written", path)
                elif not {("written", path), ("incidental", path)} & self._noted and not path.endswith(".py"):
                    self._note("read", path, self._stamps.get(path, stamp_of(path)))

    def _take_modules(self) -> None:
        for module in list(sys.modules.values()):
            with suppress(AttributeError, TypeError):  # Its own __getattr__ could import something.
                names = object.__getattribute__(module, "__dict__")
                file = getattr(names.get("__loader__"), "original", names.get("__file__"))
                if file and self._absolute(file) and _acts_for_the_user(file, ""):
                    self._note("code", os.path.abspath(file))

    def flush(self) -> None:
        """Bring the log up to date."""
        self._guarded(self._take_native_events)
        self._guarded(self._take_modules)
        self._guarded(self._take_copied_variables)


def _detach(path: str, keeps_content: bool) -> None:
    """In a mirror a large file is a link to the real one, and must become a copy before it is written."""
    real = os.path.realpath(path)
    own = view.mirrored(real)
    with suppress(OSError):
        is_ours = own and view.is_private(os.path.realpath(os.path.dirname(own))) and os.readlink(own) == real
        if own and is_ours and view.denies(real) and os.path.isfile(real):
            import shutil

            os.unlink(own)
            shutil.copy2(real, own) if keeps_content else open(own, "x").close()


def watch(log: str, folders: Iterable[str]) -> Hooks:
    """Start to watch this process, and the Pythons that it starts."""
    site = os.path.join(os.path.dirname(__file__), "site")
    os.environ[REHEARSAL] = log
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    hooks = Hooks(log)
    hooks.watch_natively(folders)
    hooks.install()
    return hooks


def watch_child() -> None:
    import atexit

    if log := os.environ.get(REHEARSAL):
        view.adopt()
        (hooks := Hooks(log, is_child=True)).install()
        atexit.register(hooks.flush)
