"""Turns what a program was seen to read into the keys of its cases, so that no value outlives its inputs."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from jaxperf.files import cache_dir, digest, file_state, write_atomically
from jaxperf.privacy import sealed
from jaxperf.probe.fingerprint import canonical
from jaxperf.probe.protocol import Row
from jaxperf.progress import status
from jaxperf.records import store
from jaxperf.suites.case import Case
from jaxperf.suites.changes import code_hash
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.suite import SuiteFile
from jaxperf.targets.environments.views import WRITABLE


def content_hashes(paths: Iterable[str], root: Path) -> dict[str, str]:
    """Return a hash of each file. Hashes are kept, by suite, for as long as their files stay untouched."""
    kept = cache_dir() / "hashes" / f"{digest(str(root))}.json"
    known: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(kept.read_bytes())
    states = {path: file_state(path) for path in paths}
    if stale := [path for path, state in states.items() if path not in known or known[path][0] != state]:
        status(f"Hashing {len(stale)} of the files that it reads")
        for path in stale:
            known[path] = [states[path], "unreadable"]
            with suppress(OSError), open(path, "rb") as stream:
                known[path][1] = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        with suppress(OSError):
            write_atomically(kept, json.dumps(known))
    return {path: known[path][1] for path in states}


class Inputs:
    """The inputs of the cases that were rehearsed together."""

    def __init__(
        self,
        footprint: Footprint,
        entry: SuiteFile,
        root: Path,
        variables: Mapping[str, str],
        outputs: Collection[str],
        varying: set[str],
    ) -> None:
        """`variables` are those of the shell that reach the program. `outputs` change with every run.

        `varying` are the files that each point of a history has its own version of.
        """
        self._footprint, self._entry, self._root = footprint, entry, root
        self._own_file = {str(entry.source.path)} if entry.source else set()
        self._is_varying = bool(self._own_file & varying)
        self._variables = {name: variables[name] for name in footprint.variables & variables.keys()}
        if footprint["beyond"]:
            # What a program did while its writes were denied must not stand once --writable allows them.
            self._variables[WRITABLE] = ""
        self._code = set(filter(os.path.isfile, footprint["code"] - self._own_file - varying))
        self._data = footprint.data() - self._own_file - set(outputs) - varying
        self._present = footprint.present() - self._data - set(outputs) - varying

    @cached_property
    def _code_hashes(self) -> list[str]:
        """Comments and formatting do not count."""
        hashes: list[str] = []
        for path in self._code:
            if (found := code_hash(Path(path).read_bytes(), for_a_curve=True)) is None:
                hashes += content_hashes([path], self._root).values()
            elif found:
                hashes.append(found)
        return sorted(hashes)

    @cached_property
    def _stamp(self) -> str:
        """It only has to last until the same command is run again, so it needs no file's content."""
        beside = [path for path in self._footprint["incidental"] if Path(path).is_relative_to(Path.cwd())]
        files = self._data | {path for path in beside if not path.endswith(".py")}
        states = {path: file_state(path) for path in files}
        return digest([states, sorted(self._present), self._variables, self._code_hashes])

    @cached_property
    def _data_hash(self) -> str:
        def name(path: str) -> str:
            """Return a name that is the same in another checkout."""
            is_near = any(map(Path(path).is_relative_to, (self._root, Path.cwd())))
            return os.path.relpath(path, self._root) if is_near else os.path.basename(path)

        files = sorted(
            (name(path), content) for path, content in content_hashes(self._data, self._root).items()
        )
        if not (files or self._present or self._variables):
            return ""
        # Either may hold a password, which a quick hash would let anyone guess.
        return sealed(digest([files, sorted(map(name, self._present)), self._variables]))

    @cached_property
    def _edited(self) -> str:
        times = list(
            map(
                os.path.getmtime,
                (*filter(os.path.exists, self._own_file), *self._code, *self._data, *self._present),
            )
        )
        if self._variables or not times:
            return store.now()
        return datetime.fromtimestamp(max(times), UTC).isoformat(timespec="milliseconds")

    def keyed(self, case: Case, row: Row, for_history: bool) -> Case:
        source, inputs = self._entry.source, ""
        if not row.get("versioned"):
            behind = canonical(self._entry.form.code_behind(source, row)) if source else []
            inputs = digest([self._code_hashes, behind]) if self._code_hashes or behind else ""
        info = replace(
            case.info, inputs=inputs, edited=self._edited, data=self._data_hash if for_history else None
        )
        if self._is_varying:
            info = replace(
                info, version=digest([self._entry.address["file"], self._entry.address.get("loop")])
            )
        return replace(case, info=info, stamp=self._stamp)
