"""What a rehearsal saw a program use, and which of that are its inputs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from jaxperf.probe.protocol import Sighting, Use, stamp_of
from jaxperf.targets.environments.shell import is_input


@dataclass
class Footprint:
    """The names that a program used in each way, each with its stamp from before that.

    | Use | Means |
    |---|---|
    | code | A module of the user's that it imported |
    | read | A file that it read before it wrote to it |
    | incidental | A file that only its framework or an import read, such as pytest.ini |
    | sought, listed | A path whose existence it asked about; a folder whose entries it asked for |
    | written | A path that it made, changed or removed |
    | beyond | In place of a name, the message for a write that its view denied |
    | variable, server | One that it read, set or not; one that it connected to |
    """

    uses: dict[Use, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, sightings: Iterable[Sighting]) -> None:
        for use, name, stamp in sightings:
            known = self.uses[use]
            # Of two sides, the one that did not find a file was there before the other made it.
            known[name] = stamp and known.get(name, stamp)

    def joined(self, other: "Footprint") -> "Footprint":
        both = Footprint()
        for one in (self, other):
            both.add((use, *item) for use, names in one.uses.items() for item in names.items())
        return both

    def __getitem__(self, use: Use) -> set[str]:
        return set(self.uses[use])

    @property
    def variables(self) -> set[str]:
        return set(filter(is_input, self.uses["variable"]))

    def changed(self, is_private: Callable[[str], bool]) -> set[str]:
        """Return the paths that it depends on and has changed for later processes. Call this once it has ended."""
        read = {path for path, stamp in self.uses["read"].items() if stamp != stamp_of(path)}
        listed = {path for path, stamp in self.uses["listed"].items() if stamp != stamp_of(path, listed=True)}
        sought = {
            path for path, stamp in self.uses["sought"].items() if (stamp is None) == os.path.exists(path)
        }
        return {path for path in read | listed | sought if not is_private(path)}

    def data(self) -> set[str]:
        """Return the files whose content counts. A short run may read only a few of those that it lists."""
        read = set(filter(os.path.isfile, self["read"] - self["code"]))
        listed = self["listed"]
        kinds = {os.path.splitext(path)[1] for path in read if os.path.dirname(path) in listed} - {".py"}
        alike = {path for path in self.entries(listed if kinds else ()) if os.path.splitext(path)[1] in kinds}
        return read | set(filter(os.path.isfile, alike - self["written"]))

    def present(self) -> set[str]:
        """Return the files of which only the existence counts. Where it writes, files come and go with its runs."""
        outputs = {str(above) for path in self["written"] for above in (Path(path), *Path(path).parents)}
        listed = self.entries(self["listed"] - outputs - {os.getcwd()})
        found = (self["sought"] | listed) - self["written"] - self["code"]
        return {path for path in found if os.path.isfile(path) and not path.endswith(".py")}

    @staticmethod
    def entries(folders: Iterable[str]) -> set[str]:
        visible = (
            folder
            for folder in folders
            if os.path.isdir(folder) and "/.asv" not in folder and "/.git" not in folder
        )
        return {f"{folder}/{name}" for folder in visible for name in os.listdir(folder) if name[0] != "."}
