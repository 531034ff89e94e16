"""What `explain` reads rather than times: a Python profile, the compiler's texts and a trace."""

import cProfile
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxperf.probe import runtime, subjects
from jaxperf.probe.case import Case, Subject


def _function_name(code: Any) -> str:
    """Without line numbers and install folders, which differ between the sides."""
    path = code.co_filename.rpartition("site-packages/")[2]
    path = "jax/" + path.rpartition("/jax/")[2] if "/jax/" in path else path
    return f"{Path(path).name if path.startswith('/') else path}:{code.co_name}"


def _profile(subject: Subject, first_call: bool) -> dict[str, dict[str, float]]:
    profiler = cProfile.Profile(time.thread_time, builtins=False)
    deadline, repeats = time.perf_counter() + 0.5, 0
    while not repeats or (time.perf_counter() < deadline and repeats < 200 and not first_call):
        args = subject.arguments()
        with profiler:
            runtime.block(subject.run(*args))
        repeats += 1
    functions: dict[str, dict[str, float]] = {}
    for entry in profiler.getstats():
        if not isinstance(entry.code, str) and "/jaxperf/probe/" not in entry.code.co_filename:
            totals = functions.setdefault(_function_name(entry.code), {"calls": 0, "seconds": 0})
            totals["calls"] += entry.callcount / repeats
            totals["seconds"] += entry.totaltime / repeats
    return functions


def _compiler_texts(jitted: Any, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    import jax

    lowered = jitted.lower(*args, **options)
    compiled = lowered.compile()
    memory = compiled.memory_analysis()
    return {
        "jaxpr": str(jax.make_jaxpr(lambda: jitted(*args, **options))()),
        "stablehlo": lowered.as_text(),
        "hlo": compiled.as_text(),
        "temporary_bytes": getattr(memory, "temp_size_in_bytes", None),
    }


def _write_trace(subject: Subject, destination: Path) -> None:
    import jax

    args = subject.arguments()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            runtime.block(subject.run(*args))
        shutil.copyfile(next(Path(folder).rglob("*.trace.json.gz")), destination)


def inspect_subject(open_case: Callable[[], Case], first_call: bool, trace_file: Path) -> dict[str, Any]:
    """The profile and the trace, of a first call or a steady one."""
    subject = open_case().subject()
    if not first_call:
        subjects.call(subject)
    found: dict[str, Any] = {"profile": _profile(subject, first_call)}
    try:
        if first_call:
            runtime.clear_caches()
        _write_trace(subject, trace_file)
    except Exception as error:
        found["trace_problem"] = f"{type(error).__name__}: {error}"
    return found


def read_compiled(open_case: Callable[[], Case]) -> dict[str, Any]:
    """The compiler's texts for the jitted call that takes longest. In a process of its own: it patches jit."""
    watch = subjects.JitWatch()
    subject = open_case().subject()
    subjects.call(subject)
    watch.forget()
    subjects.call(subject)
    watch.stop()
    if subjects.is_jitted(subject.run):
        return _compiler_texts(subject.run, subject.arguments(), {})
    return _compiler_texts(*watch.longest) if watch.longest else {}
