"""Finds the files that a program has saved, and reads those whose format is known."""

import gc
import io
import os
import pickle
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxperf.probe import view
from jaxperf.probe.protocol import PROGRAMS, stamp_of
from jaxperf.probe.witness.effects import EffectLog

_PIECE = 1 << 20


def _flush_open_files() -> None:
    """Python would do so as it exits."""
    for one in gc.get_objects():
        if issubclass(type(one), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                one.flush()


def _unpickled(path: str) -> list[Any]:
    with open(path, "rb") as stream:
        return [pickle.load(stream) for _ in iter(lambda: stream.peek(1), b"")]


def _read(log: EffectLog, name: str, path: str) -> None:
    with open(path, "rb") as stream:
        start = stream.read(_PIECE)
    with suppress(Exception):  # It only began like one of these formats.
        if start.startswith(b"\x93NUMPY"):
            return log.take_value("saves", name, np.load(path, allow_pickle=True))
        if start.startswith(b"PK") and b".npy" in start:
            return log.take_value("saves", name, dict(np.load(path, allow_pickle=True)))
        if start.startswith(b"\x80"):
            return log.take_value("saves", name, _unpickled(path))
        if b"\0" not in start:
            return log.take_text("saves", name, Path(path).read_text("utf-8").split("\n"))
    with open(path, "rb") as stream:
        return log.take_bytes("saves", name, iter(partial(stream.read, _PIECE), b""))


class SavedFiles:
    """The view holds all that was written in it, by any code or child. Beyond it, Python's own writes are heard."""

    def __init__(self) -> None:
        layout = view.adopt()
        self._place = layout["place"] if layout else os.devnull
        self._before = self._in_the_view()
        self._opened: set[str] = set()
        self._temporary = {"__pycache__"}
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "open", (str() | bytes() | os.PathLike() as path, _, flags) if flags & os.O_ACCMODE:
                self._opened.add(os.path.abspath(os.fsdecode(path)))
            case "os.rename", (_, path, *_):
                self._opened.add(os.path.abspath(os.fsdecode(path)))
            case "tempfile.mkstemp" | "tempfile.mkdtemp", (path,):
                self._temporary.add(os.path.basename(os.fsdecode(path)))

    def _in_the_view(self) -> dict[str, str | None]:
        paths = (f"{folder}/{name}" for folder, _, names in os.walk(self._place) for name in names)
        return {path: stamp_of(path) for path in paths}

    def add_to(self, log: EffectLog) -> None:
        _flush_open_files()
        within = (path for path, stamp in self._in_the_view().items() if stamp != self._before.get(path))
        ours = tuple(os.environ[name] for name in ("JAXPERF_SCRATCH", PROGRAMS) if name in os.environ)
        beyond = (
            path
            for path in map(os.path.realpath, list(self._opened))
            if not view.is_private(path) and not path.startswith((*ours, "/proc/", "/sys/"))
        )
        for path in sorted({*within, *beyond}):
            if os.path.isfile(path) and self._temporary.isdisjoint(Path(path).parts):
                _read(log, path.removeprefix(self._place), path)
