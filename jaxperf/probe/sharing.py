"""Shares the machine with the other sides during one long sample, such as a script's whole run or a first call.

While a program needs only one core, the sides run at once and trade cores. When it is about to compile, or its other
threads get busy, it pauses and asks for the whole machine. The sides then take short turns, until all of them
need only one core again.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

from jaxperf.probe import runtime, scheduling
from jaxperf.probe.alarm import Start, alarm
from jaxperf.probe.outline import backlog
from jaxperf.probe.protocol import Reply, Request
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.timeline import Timeline
from jaxperf.probe.timing.waiting import OWN_THREAD

# A core stays fast or slow for much longer than this, and a move or a pause costs far less.
_SECONDS_OF_A_SLICE = 0.02
# The compiler works on more memory, and so loses more of the processor's caches with each pause.
_SECONDS_OF_A_SLICE_OF_COMPILING = 0.05
# A program needs more than one core once its other threads compute for this share of the time.
_MOST_WORK_OF_OTHER_THREADS = 0.25
# The main thread's wait for a core is taken off the clock. Sides that run at once disturb each other if their other
# threads wait for more than this share of the time.
_MOST_TIME_IN_THE_QUEUE = 0.05
_LEAST_SECONDS_TO_JUDGE_BY = 0.2
# These count from the first real-time signal.
_SIGNAL_TO_TRADE, _SIGNAL_TO_PAUSE = 5, 6


def _other_threads_seconds() -> float:
    return time.process_time() - time.thread_time()


@contextmanager
def _timer(handler: Callable[[int, FrameType | None], object], offset: int, clock: int) -> Iterator[Start]:
    """It has a signal of its own, as the program may use SIGALRM."""
    number = signal.SIGRTMIN + offset
    with alarm(handler, number, clock) as start:
        signal.siginterrupt(number, False)
        yield start


class SharedMachine:
    def __init__(self, request: Request, timeline: Timeline, stand_still: Callable[[Reply], Request]) -> None:
        """`stand_still` sends a reply, and returns the request with which the sample goes on."""
        self._request, self._timeline, self._stand_still = request, timeline, stand_still
        self._start_slice: Start = lambda first, every: None
        self._is_pausing = self._is_in_heavy_work = False
        self._slice_began = time.perf_counter(), _other_threads_seconds()
        self._began, self._queued_at_once = programs.clock(), 0.0
        self._ran_at_once = False
        self._thread = threading.get_native_id()
        self._own_queueing = runtime.queued_seconds_of()

    @property
    def is_crowded(self) -> bool:
        """The system does not say how long a child has waited, so a program with children counts as crowded."""
        allowed = _MOST_TIME_IN_THE_QUEUE * max(programs.clock() - self._began, _LEAST_SECONDS_TO_JUDGE_BY)
        return self._ran_at_once and (self._queued_at_once > allowed or scheduling.has_children())

    def _count_queueing(self, sign: int, queued: float) -> None:
        """Call this with -1 when the program goes on, and with 1 when it stops."""
        if "cores" in self._request:
            self._ran_at_once = True
            self._queued_at_once += sign * queued

    def _trade_cores(self, *_: object) -> None:
        """One core of a shared machine can be 1.5x slower than another for minutes.

        Each side gets the same cores in another order, and moves by a clock that all processes share. So the sides
        never meet, and all run at the cores' mean speed.
        """
        if cores := self._request.get("cores"):
            runtime.move_to_core(cores[int(time.monotonic() / _SECONDS_OF_A_SLICE) % len(cores)])

    def _take_off_the_clock(self, started: float, ended: float) -> None:
        self._timeline.spans["paused"].append((started, ended))
        programs.paused += ended - started

    def _close_slice(self) -> None:
        """While the sides run at once, this thread may have waited for a core that the other side had."""
        if "cores" in self._request and (waited := runtime.queued_seconds_of() - self._own_queueing):
            now = time.perf_counter()
            self._take_off_the_clock(began := max(now - waited, self._slice_began[0]), now)
            self._queued_at_once -= now - began

    def _begin_slice(self) -> None:
        self._own_queueing = runtime.queued_seconds_of() if "cores" in self._request else 0.0
        self._slice_began = time.perf_counter(), _other_threads_seconds()
        self._start_slice(_SECONDS_OF_A_SLICE * self._request.get("is_sliced", False), 0)

    def _is_free_to_pause(self) -> bool:
        """A fork of the program inherits this object, but a pause there would not stop the timed process's clock."""
        is_the_timed_thread = threading.get_native_id() == self._thread
        return is_the_timed_thread and not self._is_pausing and self._request.get("is_sliced", False)

    def _wait_for_the_next_turn(self, needs_the_machine: bool) -> None:
        self._count_queueing(1, runtime.queued_seconds())
        reply = Reply(is_paused=True, needs_the_machine=needs_the_machine, core=runtime.current_core())
        self._request = self._stand_still(reply)
        runtime.move_to_core(self._request.get("core"))
        self._trade_cores()
        self._count_queueing(-1, runtime.queued_seconds() if "cores" in self._request else 0.0)

    def _pause(self, needs_the_machine: bool) -> None:
        if not self._is_free_to_pause():
            return
        self._is_pausing = True
        self._close_slice()
        started = time.perf_counter()
        # A thread or a child that is asleep would have slept for free.
        if not (backlog.is_growing() or scheduling.has_children()):
            self._wait_for_the_next_turn(needs_the_machine)
            self._take_off_the_clock(started, time.perf_counter())
        self._begin_slice()
        self._is_pausing = False

    def _end_slice(self, *_: object) -> None:
        began, worked = self._slice_began
        allowed = _MOST_WORK_OF_OTHER_THREADS * (time.perf_counter() - began)
        # A program that was just compiled is about to run, and nothing is known yet of how many cores that takes.
        is_heavy, self._is_in_heavy_work = self._is_in_heavy_work or programs.keeps_the_machine, False
        is_busy = is_heavy or _other_threads_seconds() - worked > allowed
        if is_busy or "cores" not in self._request:
            self._pause(is_busy)
        elif not self._is_pausing:
            self._close_slice()
            self._begin_slice()

    def _before_heavy_work(self) -> None:
        """The compiler uses every core, and so may a call that is timed."""
        if threading.current_thread() is threading.main_thread():
            if "cores" in self._request:
                self._pause(needs_the_machine=True)
            self._is_in_heavy_work = True

    def _pause_the_compiler_until(self, is_done: threading.Event, core: int | None) -> None:
        """The compiler works on until jaxperf has frozen this process, so only the frozen time is taken off."""
        while not is_done.wait(_SECONDS_OF_A_SLICE_OF_COMPILING):
            if not self._request.get("is_sliced") or scheduling.has_children():
                return
            self._request = self._stand_still(Reply(is_paused=True, needs_the_machine=True, core=core))
            self._take_off_the_clock(*self._request["was_frozen"])

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        """Python handles no signal while XLA compiles, so another thread makes the pauses."""
        if not self._is_free_to_pause() or "cores" in self._request or backlog.is_growing():
            yield
            return
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN + _SIGNAL_TO_PAUSE])
        self._is_pausing, is_done = True, threading.Event()
        pausing = partial(self._pause_the_compiler_until, is_done, runtime.current_core())
        (pauser := threading.Thread(target=pausing, name=OWN_THREAD)).start()
        try:
            yield
        finally:
            is_done.set()
            pauser.join()
            self._is_pausing = False
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with ExitStack() as timers:
            if self._request.get("cores"):
                start = timers.enter_context(
                    _timer(self._trade_cores, _SIGNAL_TO_TRADE, time.CLOCK_MONOTONIC)
                )
                start(_SECONDS_OF_A_SLICE - time.monotonic() % _SECONDS_OF_A_SLICE, _SECONDS_OF_A_SLICE)
            if self._request.get("is_sliced"):
                # By this thread's CPU time, so that it never interrupts a sleep, which would go on during the pause.
                slices = _timer(self._end_slice, _SIGNAL_TO_PAUSE, time.CLOCK_THREAD_CPUTIME_ID)
                self._start_slice = timers.enter_context(slices)
                timers.enter_context(programs.announcing_heavy_work(self._before_heavy_work, self._compiling))
            self._count_queueing(-1, runtime.queued_seconds())
            self._begin_slice()
            try:
                yield
            finally:
                self._is_pausing = True  # A last signal may still be on its way.
                self._count_queueing(1, runtime.queued_seconds())
