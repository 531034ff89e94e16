"""Tells the user's own lines from those of libraries."""

import linecache
import os
import sys
from functools import cache
from pathlib import Path
from types import FrameType

Place = tuple[str, int]


@cache
def is_own(file: str) -> bool:
    """The built-in workloads count as the user's. A library that is installed does not, even an editable JAX."""
    ours, jax = Path(os.path.realpath(__file__)).parents[1], sys.modules.get("jax")
    libraries = [ours / "probe", ours / "forms", Path(os.__file__).parent, *(jax.__path__ if jax else ())]
    path = Path(os.path.realpath(file))
    return (
        not {"site-packages", "dist-packages", "asv_runner"} & set(path.parts)
        and not any(path.is_relative_to(os.path.realpath(folder)) for folder in libraries)
        and bool(linecache.getlines(file))
    )


def innermost(frame: FrameType | None) -> Place | None:
    while frame and not (frame.f_lineno and is_own(frame.f_code.co_filename)):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None
