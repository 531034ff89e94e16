"""Reads a stack: whose lines it is in, and what JAX is doing for them."""

import sys
from functools import cache
from types import CodeType, FrameType
from typing import NamedTuple

from jaxperf.probe import own_code
from jaxperf.probe.own_code import Place

Path = tuple[Place, ...]
# Where two are on the stack, the earlier takes the time: an import may compile, and tracing may too.
_STAGES = {
    "import": ("_find_and_load",),
    "compile": ("from_hlo", "compile_or_get_cached", "backend_compile", "backend_compile_and_load"),
    "lower": ("lower_jaxpr_to_module", "lower_sharding_computation", "lower_parallel_callable"),
    "trace": ("trace_to_jaxpr_dynamic", "trace_to_jaxpr", "trace_to_jaxpr_final"),
}


class Stack(NamedTuple):
    frames: list[FrameType]
    """The user's, from the outermost to where JAX is first entered."""
    innermost: Place | None
    in_jax: bool
    is_transformed: bool
    """JAX has called the user's code again."""
    stage: str | None

    @property
    def path(self) -> Path:
        return tuple((frame.f_code.co_filename, frame.f_lineno or 0) for frame in self.frames)


@cache
def role_of(code: CodeType, file: str) -> str:
    """Return "own", "jax", a stage, or nothing. Equal code may lie in two files."""
    is_jax = file.startswith(tuple(getattr(sys.modules.get("jax"), "__path__", ())))
    if is_jax or "importlib" in file:
        return next((stage for stage, names in _STAGES.items() if code.co_name in names), "jax" * is_jax)
    return "own" * own_code.is_own(file)


def read(frame: FrameType | None) -> Stack:
    own: list[FrameType] = []
    innermost, in_jax, is_transformed, stages = None, False, False, set()
    while frame:
        if (role := role_of(code := frame.f_code, code.co_filename)) == "own":
            own.append(frame)
            innermost = innermost or (code.co_filename, frame.f_lineno or 0)
        elif role:
            stages.add(role)
            if role != "import":
                in_jax, is_transformed, own = True, is_transformed or bool(own), []
        frame = frame.f_back
    stage = next((stage for stage in _STAGES if stage in stages), None)
    return Stack(own[::-1], innermost, in_jax, is_transformed, stage)
