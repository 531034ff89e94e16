"""Runs the user's program once on each side, untimed and watched, to learn what it uses and what it leaves behind."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jaxperf.files import cache_dir, digest, write_atomically
from jaxperf.measure.workers import Lineage, Side, Workers
from jaxperf.probe.protocol import Address, Reply, Request, stamp_of
from jaxperf.progress import log, status
from jaxperf.suites.case import Case
from jaxperf.suites.footprint import Footprint

# How far the first process's work must lie from that of both later ones to be other work. A file that later
# processes find is evidence by itself. A server is not, and answers at its own pace.
_OTHER_WORK_WITH_A_FILE = 1.25
_OTHER_WORK_WITH_A_SERVER = 2.0
# A single timing, taken beside the other side's, can be off by this much for no reason.
_NOISE_OF_ONE_TIMING = 0.05


@dataclass
class Performance:
    """One run of a program on every side."""

    footprint: Footprint = field(default_factory=Footprint)
    work: dict[Hashable, tuple[float, float]] = field(default_factory=dict)
    """For each row on each side: its value, and the least difference in that which means anything."""
    replies: list[Reply] = field(default_factory=list)
    failures: dict[str, set[int]] = field(default_factory=dict)
    """The sides on which each row, or the whole file, failed."""
    outputs: set[str] = field(default_factory=set)
    """The real files that it both depends on and changes."""
    lasting_state: str | None = None
    """Why later processes do other work than the first, if they do."""

    def ask(
        self, workers: Workers, sides: Iterable[int], timeout: float, request: Request
    ) -> dict[int, Reply]:
        replies = workers.ask(sides, timeout, request)
        for reply in replies.values():
            self.footprint.add(reply.get("seen", ()))
        return replies

    def unlike(self, other: "Performance", factor: float) -> set[Hashable]:
        both = ((key, *self.work[key], other.work[key][0]) for key in self.work.keys() & other.work.keys())
        return {
            key for key, a, noise, b in both if abs(a - b) > max(noise, (factor - 1) * min(abs(a), abs(b)))
        }


def _rehearsed(address: Address) -> Address:
    return {**address, "rehearse": True}


def discover(workers: Workers, sides: int, address: Address, timeout: float) -> Performance:
    """List a file's rows. For some forms that takes a run of the whole program."""
    found = Performance()
    replies = found.ask(workers, range(sides), timeout, {"do": "discover", "address": address})
    found.replies = list(replies.values())
    for side, reply in replies.items():
        if "failed" in reply:
            found.failures.setdefault("", set()).add(side)
        if outline := reply.get("outline"):
            found.work[side] = outline["seconds"], _NOISE_OF_ONE_TIMING
            found.work[side, "staging"] = outline["staging"], _NOISE_OF_ONE_TIMING
        elif "rows" in reply:
            found.work[side] = reply["seconds"] - reply.get("importing", 0.0), _NOISE_OF_ONE_TIMING
    return found


def play(
    sides: Sequence[Side], cases: Sequence[Case], lineage: Lineage | None, is_one_run: bool
) -> Performance:
    """Take one turn at each case, in one process for each side. With `is_one_run`, a failure ends that side's run."""
    found, able = Performance(), list(range(len(sides)))
    for case in {case.cache_key: case for case in cases if case.cache_key}.values():
        with Workers(sides) as writers:
            found.ask(writers, able, case.timeout, {"do": "setup_cache", "address": _rehearsed(case.address)})
    with Workers(sides, lineage) as workers:
        for case in cases:
            status(f"Rehearsing {case.name}")
            loaded = found.ask(
                workers, able, case.timeout, {"do": "load", "address": _rehearsed(case.address)}
            )
            ready = [side for side in able if "once" in loaded[side]]
            turns = found.ask(workers, ready, case.timeout, {"do": "sample"})
            for side, reply in turns.items():
                # Imports and memory depend on what the system has cached, which the first process fills.
                if "turn" in reply and case.info.unit != "bytes" and "import" not in case.phases:
                    is_single = case.info.unit == "seconds" and loaded[side]["once"]
                    found.work[case.name, side] = reply["turn"]["value"], _NOISE_OF_ONE_TIMING * is_single
            ended = found.ask(workers, filter(workers.alive, ready), case.timeout, {"do": "finish"})
            replies = [*loaded.items(), *turns.items(), *ended.items()]
            failed = {side for side, reply in replies if "failed" in reply}
            found.failures[case.name] = failed
            for side in failed:
                workers.dismiss(side)
            able = [side for side in able if not (is_one_run and side in failed)]
    return found


def _mark(path: str) -> Path:
    return cache_dir() / "left" / digest(path)


def _left_by_us(footprint: Footprint) -> set[str]:
    """Return the paths that the program found just as an earlier command's processes had left them."""
    found = (
        (path, stamp) for use in ("read", "sought", "listed") for path, stamp in footprint.uses[use].items()
    )
    marks = {mark.name: mark for mark in (cache_dir() / "left").glob("*")}
    return {
        path
        for path, stamp in found
        if marks and (mark := marks.get(digest(path))) and mark.read_text() == stamp
    }


def _blame_files(paths: set[str], is_remembered: bool) -> str:
    for path in paths if is_remembered else ():
        with suppress(OSError):
            write_atomically(_mark(path), stamp_of(path, listed=True) or "gone")
    log.info(f"State outside the working folder: {', '.join(sorted(paths)[:5])}")
    return (
        f"later processes do other work than the first, as it keeps state in {min(paths)}, outside the working "
        "folder. Delete that, and keep it under the working folder; or `touch` it, if every run should start from it"
    )


def with_state_checked(
    perform: Callable[[], Performance], is_private: Callable[[str], bool] | None
) -> Performance:
    """Perform once, and twice more if the program may have kept state where no view can undo it.

    `is_private` tells the paths that a view covers. It is None where the user has asked for no view.
    """
    first = perform()
    first.outputs = first.footprint.changed(is_private or (lambda path: False))
    servers = first.footprint["server"]
    if not is_private:
        return first
    if left := {path for path in _left_by_us(first.footprint) if not is_private(path)}:
        first.lasting_state = _blame_files(left, is_remembered=True)
    elif first.outputs or servers:
        second = perform()
        # A log is sought in order to give it a header, and every process writes to it.
        logs = second.footprint["written"] - second.footprint["read"] - second.footprint["listed"]
        files = first.outputs - logs
        factor = _OTHER_WORK_WITH_A_FILE if files else _OTHER_WORK_WITH_A_SERVER
        unlike = first.unlike(second, factor) if files or servers else set()
        if unlike and unlike & first.unlike(perform(), factor):
            # What a download has left is the same for every later command, so that one may go ahead.
            first.lasting_state = (
                _blame_files(files, is_remembered=not servers)
                if files
                else "later processes do other work than the first, as a server that it connects to keeps state. "
                "Let the program reset that state, or start a server of its own"
            )
    return first
