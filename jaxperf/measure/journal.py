"""Keeps every round of a command until it ends, so that the same command goes on after a kill."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from jaxperf.files import cache_dir, locked
from jaxperf.measure.rounds import Outcome
from jaxperf.progress import log

_MAX_AGE = 7 * 24 * 3600
_LINE = TypeAdapter(tuple[str, Outcome], config=ConfigDict(ser_json_inf_nan="constants"))


class Journal:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path it lasts only as long as this process."""
        self._path = path
        self._outcomes: dict[str, list[Outcome]] = defaultdict(list)
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            with suppress(ValidationError):  # A kill can cut a line short.
                key, outcome = _LINE.validate_json(line)
                self._outcomes[key].append(outcome)
        if self._outcomes:
            log.info(
                f"Resuming an interrupted run, with {sum(map(len, self._outcomes.values()))} rounds done"
            )

    def outcomes(self, key: str) -> list[Outcome]:
        return list(self._outcomes.get(key, ()))

    def add(self, key: str, outcome: Outcome) -> None:
        self._outcomes[key].append(outcome)
        if self._path:
            # A full disk costs only the chance to resume.
            with suppress(OSError), self._path.open("ab") as stream:
                stream.write(b"\n" + _LINE.dump_json((key, outcome.without_texts()), warnings=False))

    def clear(self) -> None:
        self._outcomes.clear()
        if self._path:
            self._path.unlink(missing_ok=True)


class _Taken(Exception):
    pass


def _give_up() -> None:
    raise _Taken


@contextmanager
def journal_for(key: str) -> Iterator[Journal]:
    """If the same command is running already, that run keeps the file and this one does without."""
    folder = cache_dir() / "journals"
    for old in folder.glob("*"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _MAX_AGE:
                old.unlink()
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / f"{key}.lock", on_wait=_give_up))
            path = folder / f"{key}.jsonl"
        except _Taken:
            path = None
        yield Journal(path)
