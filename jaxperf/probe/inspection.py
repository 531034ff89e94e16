"""What `explain` reads rather than times: a Python profile, the compiler's texts and a trace."""

import cProfile
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from jaxperf.probe import runtime, subjects, waiting
from jaxperf.probe.case import Subject
from jaxperf.probe.protocol import CompilerTexts, Cost, Reply

_OURS = str(Path(__file__).parents[1]) + "/probe/", str(Path(__file__).parents[1]) + "/forms/"


def _function_name(code: Any) -> str:
    """Without line numbers and install folders, which differ between the sides."""
    path = code.co_filename.rpartition("site-packages/")[2]
    path = "jax/" + path.rpartition("/jax/")[2] if "/jax/" in path else path
    return f"{Path(path).name if path.startswith('/') else path}:{code.co_name}"


def _profile(subject: Subject, first_call: bool) -> dict[str, Cost]:
    profiler = cProfile.Profile(time.thread_time, builtins=False)
    deadline, repeats = time.perf_counter() + 0.5, 0
    while not repeats or (time.perf_counter() < deadline and repeats < 200 and not first_call):
        args = subject.arguments()
        with profiler:
            waiting.block(subject.run(*args))
        repeats += 1
    functions: dict[str, Cost] = {}
    for entry in profiler.getstats():
        if not isinstance(entry.code, str) and not entry.code.co_filename.startswith(_OURS):
            totals = functions.setdefault(_function_name(entry.code), {"calls": 0, "seconds": 0})
            totals["calls"] += entry.callcount / repeats
            totals["seconds"] += entry.totaltime / repeats
    return functions


def _compiler_texts(jitted: Any, args: tuple[Any, ...], options: dict[str, Any]) -> CompilerTexts:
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
            subjects.call(subject, args)
        shutil.copyfile(next(Path(folder).rglob("*.trace.json.gz")), destination)


def read_profile(subject: Subject, first_call: bool, trace_file: Path) -> Reply:
    """The profile and the trace, of a first call or a steady one."""
    if not first_call:
        subjects.call(subject, subject.arguments())
    reply: Reply = {"profile": _profile(subject, first_call)}
    try:
        if first_call:
            runtime.clear_caches()
        _write_trace(subject, trace_file)
    except Exception as error:
        reply["trace_problem"] = f"{type(error).__name__}: {error}"
    return reply


def read_compiled(subject: Subject, watch: subjects.JitWatch) -> Reply:
    """The compiler's texts for the jitted call that takes longest, among those that the benchmark times."""
    for _ in range(2):
        arguments = subject.arguments()
        watch.forget()
        subjects.call(subject, arguments)
    watch.stop()
    if subjects.is_jitted(subject.run):
        return {"texts": _compiler_texts(subject.run, subject.arguments(), {})}
    return {"texts": _compiler_texts(*watch.longest)} if watch.longest else {}
