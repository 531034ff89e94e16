"""Hands each process a private view of the user's folders, which `probe/view.py` then enters."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from jaxperf import processes
from jaxperf.errors import JaxperfError
from jaxperf.files import cache_dir, remove_tree
from jaxperf.probe import landlock, overlay, view
from jaxperf.probe.protocol import VIEW, Sighting
from jaxperf.progress import log
from jaxperf.targets.environments.downloads import Downloads
from jaxperf.targets.environments.mirror import Mirror, MirrorPlan, plan_for
from jaxperf.targets.environments.surroundings import CACHE_VARIABLES, Surroundings

WRITABLE = "JAXPERF_WRITABLE"
"""Lists paths as PATH does. Each counts as if it were given with --writable, and holds for builds too."""
NO_GUARD = (
    "This system cannot guard your files, as it has neither overlays nor Landlock. Your code runs in a copy of "
    "your project, but what it writes elsewhere may reach the real files."
)
_MOST_WARNINGS = 5
_PACKAGES = str(Path(view.__file__).parents[2])
_ENTER = f"import sys; sys.path.append({_PACKAGES!a}); from jaxperf.probe import view; view.run_command()"
# In isolation, so that no file of the user's can stand in for a module.
LAUNCHER = (sys.executable, "-I", "-S", "-c", _ENTER)
"""Runs the command that follows it in the view that the environment names."""


def with_its_repository(folder: Path) -> list[Path]:
    """Return the folder, and the top of the git repository that it lies in, if any."""
    return [folder, *[above for above in folder.parents if (above / ".git").exists()][:1]]


def _writable_paths(given: Iterable[str | Path], folders: Sequence[str]) -> list[str]:
    named = [*map(str, given), *filter(None, os.environ.get(WRITABLE, "").split(os.pathsep))]
    paths = {os.path.realpath(os.path.expanduser(name)): name for name in named}
    for path, name in paths.items():
        if not os.path.exists(path):
            raise JaxperfError(
                f"{name} is to be writable, but does not exist. Make that folder or file first."
            )
        if any(view.lies_in(folder, [path]) for folder in folders):
            raise JaxperfError(
                f"{name} is to be writable, but holds your project. Name only the folder that the program "
                "writes to, or pass --in-place."
            )
    return list(paths)


class Views:
    def __init__(
        self, folders: Iterable[Path], writable: Iterable[str | Path] = (), written: Iterable[str] = ()
    ) -> None:
        """Programs may really change the `writable` paths. `written` are files that they are known to write to."""
        wanted = {Path(os.path.realpath(folder)) for folder in folders}
        if Path("/") in wanted:
            raise JaxperfError(
                "The program runs in the folder /, of which there can be no private view. "
                "Run it from a folder of its own, or pass --in-place."
            )
        self.folders = sorted(str(folder) for folder in wanted if not wanted & set(folder.parents))
        self.writable = _writable_paths(writable, self.folders)
        self.written = set(written)
        self._home: str | None = None
        """Holds the views. The attributes that `_settle` sets are there while this is."""
        self._may_have_downloaded = False
        self._said: set[str] = set()

    def covers(self, path: str | Path) -> bool:
        """Whether the real file is out of a program's reach."""
        return not view.lies_in(os.path.realpath(path), self.writable)

    def _warn_once(self, message: str) -> None:
        if message not in self._said and len(self._said) < _MOST_WARNINGS:
            self._said.add(message)
            log.warning(message)

    def learn(self, sightings: Iterable[Sighting]) -> None:
        """Take note of what a rehearsed process has just been seen to do."""
        for use, name, _ in sightings:
            if use == "written":
                self.written.add(os.path.realpath(name))
            elif use == "server":
                self._may_have_downloaded = True
            elif use == "beyond":
                self._warn_once(name)

    def tell_of_denials(self, printed: str) -> None:
        """A child process or native code may only print that a write was refused, and carry on."""
        for named in view.paths_refused_in(printed) or ():
            path = os.path.realpath(re.sub(r".*/\d+\.view(?=/)", "", named))
            if os.access(path if os.path.exists(path) else os.path.dirname(path), os.W_OK) and self.covers(
                path
            ):
                self._warn_once(view.denial(path, self.folders))

    def keep_downloads(self, is_whole: bool) -> list[str]:
        """Call this after a rehearsal, which `is_whole` if nothing failed. Returns the real paths of what is kept."""
        if not (self._home and self._may_have_downloaded):
            return []
        self._may_have_downloaded = False
        kept = self._downloads.keep() if is_whole else []
        self._downloads.discard()
        return kept

    def forget_downloads(self, paths: Iterable[str]) -> None:
        for path in paths:
            Path(self._downloads.folder + path).unlink(missing_ok=True)

    def _layout(self, place: str, shared: Sequence[str]) -> dict[str, str]:
        defaults = {"HOME": os.path.expanduser("~"), "TMPDIR": tempfile.gettempdir()}
        layout = view.Layout(
            folders=self.folders,
            surroundings=self._around.existing,
            homes=self._around.homes,
            shared=[*shared, *self.writable],
            place=place,
            is_mirror=bool(self._plan),
            variables=dict.fromkeys(CACHE_VARIABLES, "") | defaults,
            downloads=list(self._downloads.to_lay()),
        )
        return {VIEW: json.dumps(layout)}

    def _overlays_work(self) -> bool:
        # An ordinary user's overlay would mount, and then refuse to change such files.
        if os.environ.get("JAXPERF_NO_OVERLAY") or (self._around.has_foreign_files and os.geteuid()):
            return False
        return not processes.run(LAUNCHER, env=os.environ | self._layout(self._new_place(), ())).returncode

    def _settle(self) -> None:
        """Choose a place for the views, and find out whether overlays work on these folders."""
        places = (tempfile.gettempdir(), cache_dir(), "/var/tmp", "/dev/shm")
        usable = [os.path.realpath(place) for place in places if os.access(place, os.W_OK)]
        place = next((place for place in usable if not view.lies_in(place, self.folders)), usable[0])
        self._around = Surroundings.of(self.folders, os.environ)
        self._home = tempfile.mkdtemp(prefix="jaxperf-", dir=place)
        os.chown(self._home, -1, os.getegid())  # In a group's folder it would hand that group on.
        self._downloads = Downloads(self.folders, self._around.caches, f"{self._home}/downloads")
        self._numbers = count()
        self._idle: list[Mirror] = []
        self._plan: MirrorPlan | None = None
        if not self._overlays_work():
            self._plan = plan_for(self.folders, self._around, [self._home, str(cache_dir()), *self.writable])
            if not landlock.is_available():
                self._warn_once(NO_GUARD)

    def _new_place(self) -> str:
        os.mkdir(place := f"{self._home}/{next(self._numbers):02}.view")
        return place

    @contextmanager
    def _mirror(self, plan: MirrorPlan) -> Iterator[str]:
        for path in self.written:
            folder, name = os.path.split(path)
            if plan.get(folder, {}).get(name) == "link" and os.path.isfile(path) and self.covers(path):
                plan[folder][name] = "copy"
        idle = self._idle
        mirror = idle.pop() if idle else Mirror(self._new_place(), plan)
        mirror.restore()
        yield mirror.place
        idle.append(mirror)

    @contextmanager
    def _overlay(self) -> Iterator[str]:
        place = self._new_place()
        try:
            yield place
        finally:
            remove_tree(place)

    @contextmanager
    def lend(self, *shared: str) -> Iterator[dict[str, str]]:
        """Yield the variables that give one process a view. Writes to the `shared` folders stay real."""
        if not self._home:
            self._settle()
        with self._mirror(self._plan) if self._plan else self._overlay() as place:
            yield self._layout(place, list(map(os.path.realpath, shared)))
            if self._may_have_downloaded:
                self._downloads.collect(place, [("/", place)] if self._plan else overlay.changes_in(place))

    def close(self) -> None:
        if self._home:
            remove_tree(self._home)
        self._home = None
