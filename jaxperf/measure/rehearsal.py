"""Runs the user's program once on each side, untimed and watched, to learn what it uses and what it leaves behind."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from jaxperf.measure.workers import Lineage, Side, Workers
from jaxperf.probe.protocol import Address, Reply, Request
from jaxperf.progress import log, status
from jaxperf.suites.case import Case
from jaxperf.suites.footprint import Footprint
from jaxperf.targets.environments.views import Views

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
            found.failures[case.name] = failed | {side for side, reply in replies if "skipped" in reply}
            for side in failed:
                workers.dismiss(side)
            able = [side for side in able if not (is_one_run and side in failed)]
    return found


def after_downloads(perform: Callable[[], Performance], views: Views | None) -> Performance:
    """Perform once. If that downloads files into a cache, keep them for later processes, and perform as those will."""
    first = perform()
    if not views or not (kept := views.keep_downloads(is_whole=not any(first.failures.values()))):
        return first
    second = perform()
    views.keep_downloads(is_whole=False)
    # A download saves no tracing or compiling. A checkpoint does, and would hide the work that is to be measured.
    unlike = first.unlike(second, _OTHER_WORK_WITH_A_SERVER)
    if any(isinstance(key, tuple) and key[-1] == "staging" for key in unlike):
        views.forget_downloads(kept)
        return first
    log.info(
        f"The program has downloaded into {os.path.commonpath(kept)}. jaxperf keeps those files in its own cache, "
        "and every later process finds them."
    )
    return second


def with_lasting_state(perform: Callable[[], Performance], views: Views | None) -> Performance:
    """Perform once, and twice more if the program may keep state in a server or in a writable path.

    `views` is None where the user has asked for no view.
    """
    first = after_downloads(perform, views)
    first.outputs = first.footprint.changed(views.covers if views else lambda path: False)
    servers = first.footprint["server"]
    if not views or not (first.outputs or servers):
        return first
    second = perform()
    # A log is sought in order to give it a header, and every process writes to it.
    logs = second.footprint["written"] - second.footprint["read"] - second.footprint["listed"]
    files = first.outputs - logs
    factor = _OTHER_WORK_WITH_A_FILE if files else _OTHER_WORK_WITH_A_SERVER
    unlike = first.unlike(second, factor) if files or servers else set()
    if unlike and unlike & first.unlike(perform(), factor):
        first.lasting_state = "later processes do other work than the first, as " + (
            f"it keeps state in {min(files)}, which is writable. Delete that file, and do not make it writable"
            if files
            else "a server that it connects to keeps state. Let the program reset that state, or start a server "
            "of its own"
        )
    views.keep_downloads(is_whole=False)
    return first
