"""Reads the stack, and samples it: which of the user's lines are running, and whether JAX is at work for them."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import NamedTuple

from jaxperf.probe import jax_internals, own_code
from jaxperf.probe.alarm import alarm
from jaxperf.probe.own_code import Place

Path = tuple[Place, ...]
# Where two are on the stack, the earlier takes the time: an import may compile, and tracing may too.
_STAGES = {"import": ("_find_and_load",), **jax_internals.STAGE_FUNCTIONS}
SAMPLE_SECONDS = 5e-4
# An import's stack is so deep that reading it at the usual rate would triple its time.
_SAMPLE_SECONDS_OF_AN_IMPORT = 1e-2


class Stack(NamedTuple):
    frames: list[FrameType]
    """The user's, from the outermost to where JAX is first entered."""
    innermost: Place | None
    in_jax: bool
    is_transformed: bool
    """JAX has called the user's code again."""
    stage: str | None
    """It is "import", or one of JAX's stages of compilation."""

    @property
    def path(self) -> Path:
        return tuple((frame.f_code.co_filename, frame.f_lineno or 0) for frame in self.frames)


@cache
def _role_of(code: CodeType, file: str) -> str | None:
    """Return "own", "jax", a stage, or None. Equal code may lie in two files."""
    is_jax = file.startswith(tuple(getattr(sys.modules.get("jax"), "__path__", ())))
    if is_jax or "importlib" in file:
        stages = (stage for stage, names in _STAGES.items() if code.co_name in names)
        return next(stages, "jax" if is_jax else None)
    return "own" if own_code.is_own(file) else None


def read(frame: FrameType | None) -> Stack:
    own: list[FrameType] = []
    innermost, in_jax, is_transformed, stages = None, False, False, set()
    while frame:
        role = _role_of(frame.f_code, file := frame.f_code.co_filename)
        if role == "own":
            own.append(frame)
            innermost = innermost or ((file, frame.f_lineno) if frame.f_lineno else None)
        elif role:
            stages.add(role)
            if role != "import":
                in_jax, is_transformed, own = True, is_transformed or bool(own), []
        frame = frame.f_back
    stage = next((stage for stage in _STAGES if stage in stages), None)
    return Stack(own[::-1], innermost, in_jax, is_transformed, stage)


class StackSampler:
    """A signal waits for native code to return, so each sample stands for all the time since the one before."""

    def __init__(self, on_sample: Callable[[FrameType, Stack, float], None]) -> None:
        """`on_sample` gets the top frame, the stack and the sample's seconds."""
        self.is_paused = False
        self._on_sample = on_sample
        self._last, self._blocks = 0.0, 0

    @contextmanager
    def sampling(self) -> Iterator[None]:
        def sample(_: int, frame: FrameType | None) -> None:
            if self.is_paused or not frame:
                return
            self.is_paused, seconds = True, time.perf_counter() - self._last
            if (stack := read(frame)).stage == "import":
                start(_SAMPLE_SECONDS_OF_AN_IMPORT, SAMPLE_SECONDS)
            self._on_sample(frame, stack, seconds)
            self._last, self.is_paused = time.perf_counter(), False

        with alarm(sample) as start:
            self._last = time.perf_counter()
            # Each block starts at another point of the interval, or the samples would fall on the same lines.
            start(SAMPLE_SECONDS * (0.01 + self._blocks * 0.618 % 1), SAMPLE_SECONDS)
            self._blocks += 1
            yield

    def pause(self) -> float:
        """Take no samples until `resume`, which must be given the result."""
        self.is_paused = True
        return time.perf_counter()

    def resume(self, paused_at: float) -> None:
        """The pause counts towards no sample."""
        self._last += time.perf_counter() - paused_at
        self.is_paused = False
