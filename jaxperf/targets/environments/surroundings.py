"""Finds the folders outside a project that its programs are likely to write to, so that a view can cover them."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from jaxperf.probe.overlay import is_foreign, mount_points
from jaxperf.probe.view import lies_in

CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "KERAS_HOME",
    "TORCH_HOME",
    "TFDS_DATA_DIR",
    "SCIKIT_LEARN_DATA",
    "NLTK_DATA",
)
_CACHES_AT_HOME = (
    ".cache",
    ".cache/huggingface/hub",
    ".cache/huggingface/datasets",
    ".cache/torch",
    ".keras",
    ".data",
    "Library/Caches",
    "tensorflow_datasets",
    "scikit_learn_data",
    "nltk_data",
)
_CACHE_OF_JAXS_EXAMPLES = "/tmp/jax_example_data"
_OF_THE_KERNEL = ("/dev", "/proc", "/sys")
MOST_ENTRIES = 200_000
"""A walk through a project goes no further."""
_MOST_LINKED_FOLDERS = 16
_MOST_CHECKED_FOR_OWNER = 5000


def is_tooling(entry: os.DirEntry[str]) -> bool:
    is_environment = any(os.path.exists(f"{entry.path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
    return is_environment or entry.name in (".git", "node_modules")


def entries_of(folder: str, most: int | None = None) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, most))
    return []


def _walk(folders: Iterable[str]) -> Iterator[os.DirEntry[str]]:
    """Yield the project's entries, the shallowest first. What is mounted within it may be a whole remote disk."""
    waiting, mounted = list(folders), set(mount_points())
    for folder in waiting:
        for entry in entries_of(folder):
            yield entry
            if entry.is_dir(follow_symlinks=False) and entry.path not in mounted and not is_tooling(entry):
                waiting.append(entry.path)


def _may_be_changed_but_is_foreign(path: str) -> bool:
    with suppress(OSError):
        return is_foreign(os.stat(path)) and os.access(path, os.W_OK)
    return False


def _real(paths: Iterable[str | Path]) -> list[str]:
    found = dict.fromkeys(map(os.path.realpath, paths))
    return [path for path in found if path != "/" and not lies_in(path, _OF_THE_KERNEL)]


@dataclass(frozen=True)
class Surroundings:
    """All paths are real, and hold no link."""

    homes: list[str]
    """The home folder and the temporary ones."""
    caches: list[str]
    """Where libraries keep what they download. These need not exist yet."""
    linked: list[str]
    """The folders that the project's links lead to."""
    above: list[str]
    """The folders that `..` leads to."""
    has_foreign_files: bool
    """Whether the user may change files of the project that belong to another user or group."""

    @staticmethod
    def of(folders: Sequence[str], shell: Mapping[str, str]) -> "Surroundings":
        entries = list(islice(_walk(folders), MOST_ENTRIES))
        targets = (os.path.realpath(entry) for entry in entries if entry.is_symlink())
        ends = (path if os.path.isdir(path) else os.path.dirname(path) for path in targets)
        linked = [path for path in _real(dict.fromkeys(ends)) if not lies_in(path, folders)]
        home = Path(shell.get("HOME") or os.path.expanduser("~"))
        named = [shell[name] for name in CACHE_VARIABLES if os.path.isabs(shell.get(name, ""))]
        owned = (entry.path for entry in entries[:_MOST_CHECKED_FOR_OWNER] if not entry.is_symlink())
        return Surroundings(
            _real([home, tempfile.gettempdir(), "/tmp", "/var/tmp"]),
            _real([*named, *(home / name for name in _CACHES_AT_HOME), _CACHE_OF_JAXS_EXAMPLES]),
            linked[:_MOST_LINKED_FOLDERS],
            _real(above for folder in folders for above in Path(folder).parents),
            any(map(_may_be_changed_but_is_foreign, (*folders, *owned))),
        )

    @property
    def existing(self) -> list[str]:
        return sorted(filter(os.path.isdir, {*self.homes, *self.caches, *self.linked, *self.above}))
