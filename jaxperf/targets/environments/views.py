"""Hands each process a private view of the user's folders, which `probe/view.py` then enters."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jaxperf import processes
from jaxperf.errors import JaxperfError
from jaxperf.files import cache_dir, remove_tree
from jaxperf.probe import view
from jaxperf.probe.protocol import VIEW, Layout, Sighting
from jaxperf.targets.environments.mirror import Mirror, MirrorPlan, plan_for

_PACKAGES = str(Path(view.__file__).parents[2])
_ENTER = f"import sys; sys.path.append({_PACKAGES!a}); from jaxperf.probe import view; view.run_command()"
# In isolation, so that no file of the user's can stand in for a module.
LAUNCHER = (sys.executable, "-I", "-S", "-c", _ENTER)
"""Runs the command that follows it in the view that the environment names."""


def with_its_repository(folder: Path) -> list[Path]:
    """Return the folder, and the top of the git repository that it lies in, if any."""
    return [folder, *[above for above in folder.parents if (above / ".git").exists()][:1]]


class Views:
    def __init__(self, folders: Iterable[Path], written: Iterable[str] = ()) -> None:
        """`written` are files that the program is known to write to."""
        self.folders: list[str] = []
        self.written = set(written)
        self._homes: list[str] = []
        self._plan: MirrorPlan | None = None
        self._idle: list[Mirror] = []
        self._is_settled = False
        self._cover(folders)

    def _cover(self, folders: Iterable[Path]) -> None:
        wanted = {Path(os.path.realpath(folder)) for folder in (*map(Path, self.folders), *folders)}
        if Path("/") in wanted:
            raise JaxperfError(
                "The program runs in, or writes to, the folder /, of which there can be no private view. "
                "Run it from a folder of its own, or pass --in-place."
            )
        self.folders = sorted(str(folder) for folder in wanted if not wanted & set(folder.parents))
        self._is_settled = False

    def covers(self, path: str | Path) -> bool:
        return any(map(Path(os.path.realpath(path)).is_relative_to, self.folders))

    def learn(self, sightings: Iterable[Sighting]) -> None:
        """Let later views hold what a rehearsal has shown the program to write."""
        for use, path, _ in sightings:
            if use == "written":
                self.written.add(path)
            elif use == "beyond" and not self.covers(path):
                self._cover([next(above for above in Path(path).parents if above.exists())])

    def _layout(self, place: str, shared: Sequence[str]) -> dict[str, str]:
        layout = Layout(folders=self.folders, shared=list(shared), place=place, is_mirror=bool(self._plan))
        return {VIEW: json.dumps(layout)}

    def _settle(self) -> None:
        """Choose a place for the views, and find out whether overlays work on these folders."""
        places = (tempfile.gettempdir(), cache_dir(), "/var/tmp", "/dev/shm")
        usable = [place for place in places if os.access(place, os.W_OK)]
        place = next((place for place in usable if not self.covers(place)), usable[0])
        self._homes.append(os.path.realpath(tempfile.mkdtemp(prefix="jaxperf-views-", dir=place)))
        self._plan, self._idle = None, []
        trial = self._layout(tempfile.mkdtemp(dir=self._homes[-1]), ())
        if os.environ.get("JAXPERF_NO_OVERLAY") or processes.run(LAUNCHER, env=os.environ | trial).returncode:
            self._plan = plan_for(self.folders, [*self._homes, str(cache_dir())])
        self._is_settled = True

    @contextmanager
    def _mirror(self, plan: MirrorPlan) -> Iterator[str]:
        for folder, name in map(os.path.split, self.written):
            if plan.get(folder, {}).get(name) == "link" and os.path.isfile(path := f"{folder}/{name}"):
                plan[folder][name] = "copy" if self.covers(path) else "link"
        idle = self._idle
        mirror = idle.pop() if idle else Mirror(tempfile.mkdtemp(dir=self._homes[-1]), self.folders)
        mirror.restore(plan)
        yield mirror.place
        idle.append(mirror)

    @contextmanager
    def lend(self, *shared: str) -> Iterator[dict[str, str]]:
        """Yield the variables that give one process a view. Writes to the `shared` folders stay real."""
        if not self._is_settled:
            self._settle()
        real = list(map(os.path.realpath, shared))
        if self._plan:
            with self._mirror(self._plan) as place:
                yield self._layout(place, real)
            return
        place = tempfile.mkdtemp(dir=self._homes[-1])
        try:
            yield self._layout(place, real)
        finally:
            remove_tree(place)

    def close(self) -> None:
        while self._homes:
            remove_tree(self._homes.pop())
        self._is_settled = False
