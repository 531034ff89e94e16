"""All our reliance on JAX's private names, event names and log wording, as a few named hooks.

`self_test.py` tries each hook once for each JAX, and jaxperf names those that fail to its workers. Code that needs a
hook calls `require` before the user's program starts.
Only `bridge.py` has private names besides, as it patches seven old releases that will never change.
"""

import atexit
import gc
import importlib
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, Literal

MOVED = "JAXPERF_MOVED_HOOKS"
"""Lists the hooks whose self-test failed in this environment."""
Hook = Literal[
    "events",
    "stages",
    "tracing",
    "jitted",
    "jaxprs",
    "operations",
    "arrays",
    "log",
    "cache",
    "loading",
    "programs",
]
Route = Callable[..., Any]
_USES: dict[Hook, str] = {
    "events": "hear when JAX traces, lowers and compiles",
    "stages": "see on the stack that JAX traces, lowers or compiles",
    "tracing": "tell whether JAX is tracing",
    "jitted": "recognise a jitted function",
    "jaxprs": "take a traced program apart",
    "operations": "hear the operations that run outside jit",
    "arrays": "hear when an array is indexed or fetched",
    "log": "read which function JAX compiles",
    "cache": "set the program's compilation cache aside",
    "programs": "read the programs that JAX compiles",
    "loading": "load the programs that an earlier process compiled",
}


def works(hook: Hook) -> bool:
    return hook not in os.environ.get(MOVED, "").split()


def require(*hooks: Hook) -> None:
    """Skip the row if this JAX has moved one of these hooks."""
    from jaxperf.probe.case import Skipped

    for hook in hooks:
        if not works(hook):
            raise Skipped(
                f"jaxperf cannot {_USES[hook]}, because this JAX has moved the hook `{hook}`. "
                "Your code is not at fault. Upgrade jaxperf, or choose an earlier JAX"
            )


def _private(module: str) -> Any:
    return importlib.import_module(f"jax._src.{module}")


def _loaded_private_modules() -> list[Any]:
    return [module for name, module in sys.modules.items() if name.startswith("jax._src.")]


# The hook `events`.

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
_STAGE_OF_EVENT = {
    "/jax/core/compile/jaxpr_trace_duration": "trace",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lower",
    COMPILE_EVENT: "compile",
}


def hear_stages(on_stage: Callable[[str, float], None], timed: Callable[[Any, str], Any]) -> None:
    """`on_stage` gets each stage's name and seconds as it ends. `timed` wraps a function that sends no event."""

    def on_event(event: str, seconds: float, **_: object) -> None:
        if stage := _STAGE_OF_EVENT.get(event):
            on_stage(stage, seconds)

    if not works("events"):
        return
    _private("monitoring").register_event_duration_secs_listener(on_event)
    if sys.modules["jax"].__version_info__ < (0, 4, 11):
        mlir = _private("interpreters.mlir")
        mlir.lower_jaxpr_to_module = timed(mlir.lower_jaxpr_to_module, "lower")


# The hook `stages`.

STAGE_FUNCTIONS = {
    "compile": ("from_hlo", "compile_or_get_cached", "backend_compile", "backend_compile_and_load"),
    "lower": ("lower_jaxpr_to_module", "lower_sharding_computation", "lower_parallel_callable"),
    "trace": ("trace_to_jaxpr_dynamic", "trace_to_jaxpr", "trace_to_jaxpr_final", "trace_to_jaxpr_nocache"),
}


# The hooks `tracing`, `jitted` and `jaxprs`.

JITTED_METHODS = ("lower", "trace", "eval_shape", "clear_cache", "_cache_size")
"""What a stand-in for a jitted function must pass on, where the function has it."""


def is_tracing() -> bool:
    core = sys.modules.get("jax._src.core")
    return core is not None and not core.trace_state_clean()


def is_jitted(function: Any) -> bool:
    return type(function).__name__ == "PjitFunction"


def core() -> Any:
    """The module with the types and functions of a traced program."""
    return _private("core")


def frames_of(equation: Any) -> Iterator[tuple[str, int, str]]:
    """The files, lines and functions that led to an operation of a traced program, the innermost first."""
    frames = getattr(equation.source_info.traceback, "frames", ())
    return ((frame.file_name, frame.line_num, frame.function_name) for frame in frames if frame.line_num)


def places_of(equation: Any) -> Iterator[tuple[str, int]]:
    return ((file, line) for file, line, _ in frames_of(equation))


def source_of(jaxpr: Any) -> str:
    """The file that defines the function which was traced, or nothing where that is not known."""
    return (getattr(jaxpr.debug_info, "func_src_info", None) or "").partition(" at ")[2]


def function_of(jaxpr: Any, equations: Iterable[Any], inputs: Iterable[Any], outputs: Iterable[Any]) -> Any:
    """A jitted function that runs only these equations of a traced program."""
    # Older releases insist that any names of arguments fit, and newer ones that there are names.
    unnamed = {} if hasattr(core(), "DebugInfo") else {"debug_info": None}
    cut = jaxpr.replace(
        constvars=[], invars=list(inputs), outvars=list(outputs), eqns=list(equations), **unnamed
    )
    return sys.modules["jax"].jit(lambda *values: core().eval_jaxpr(cut, [], *values))


# The hooks `operations`, `arrays` and `log`.

_COMPILING = re.compile(r"Compiling (\S+) .*?shapes and types (.*?)\. Argument mapping", re.DOTALL)


def hear_operations(after: Callable[[Any, tuple[Any, ...], Any, Any], None]) -> None:
    """`after` gets the function, arguments, options and result of each compiled call, also those of `jax.numpy`."""
    # JAX has this hook for its check of nans. Nothing else hears the calls that never reach Python.
    if not hasattr(api := _private("api"), "_post_hook_state"):
        _private("lib").jax_jit.global_state().post_hook = after
        return
    api._post_hook_state.set_global(after)
    # Functions such as softmax switch that check off for a while, which would clear the hook for good.
    for check in (_private("config").debug_nans, _private("config").debug_infs):
        check._add_hooks(lambda _: None, lambda _: None)


def array_class() -> Any:
    return _private("array").ArrayImpl


def key_array_classes() -> set[Any]:
    names = ("PRNGKeyArray", "PRNGKeyArrayImpl")
    return {vars(module).get(name) for module in _loaded_private_modules() for name in names} - {None}


def hear_compilations(on_compilation: Callable[[str, str], None]) -> None:
    """`on_compilation` gets the name of each function that JAX is about to compile, and its arguments' types."""

    class Reader(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if found := _COMPILING.match(record.getMessage()):
                runs = groupby(re.findall(r"\w+(?:<\w+>)?\[[\d,]*\]", found[2]))
                types = (f"{count} x {kind}" if (count := len(list(run))) > 1 else kind for kind, run in runs)
                on_compilation(re.sub(r"^p?jit\((.*)\)$", r"\1", found[1]), ", ".join(types)[:200])

    for name in ("jax._src.interpreters.pxla", "jax._src.dispatch"):
        logger = logging.getLogger(name)
        logger.addHandler(Reader())
        logger.setLevel(logging.DEBUG)
        logger.propagate = False


# The hook `programs`.


def hear_programs(
    on_lowering: Callable[[str, Any], None],
    on_compilation: Callable[[Any], None] = lambda executable: None,
    on_callbacks: Callable[[str], None] = lambda name: None,
) -> None:
    """Hear the name and the jaxpr of each program that JAX lowers, and then the executable that it compiles to.

    `on_callbacks` gets the name in between, if the lowered program holds a callback to Python.
    """
    mlir = _private("interpreters.mlir")
    compiler: Any = sys.modules.get("jax._src.compiler") or _private("dispatch")
    lower, build = mlir.lower_jaxpr_to_module, compiler.compile_or_get_cached

    def lowering(name: str, jaxpr: Any, *args: Any, **options: Any) -> Any:
        on_lowering(plain := re.sub(r"^p?(?:jit|map)(?:\((.*)\)|_(.*))$", r"\1\2", name), jaxpr)
        lowered = lower(name, jaxpr, *args, **options)
        if getattr(lowered, "host_callbacks", None):
            on_callbacks(plain)
        return lowered

    def building(*args: Any, **options: Any) -> Any:
        on_compilation(executable := build(*args, **options))
        return executable

    mlir.lower_jaxpr_to_module, compiler.compile_or_get_cached = lowering, building


def text_of(executable: Any) -> str:
    return str(executable.hlo_modules()[0].to_string())


def pass_of_a_gradient() -> Literal["forward", "backward"] | None:
    """Which half of a gradient outside `jit` is being computed, if any."""
    names = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
    if any(name.startswith("backward_pass") for name in names):
        return "backward"
    return "forward" if names & {"linearize", "direct_linearize"} else None


# The hook `cache`.

CACHE_FOLDER_OPTION = "jax_compilation_cache_dir"
KEEP_EVERYTHING = {
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_persistent_cache_min_entry_size_bytes": -1,
}
_CACHE_MODULES = ("jax._src.compilation_cache", "jax.experimental.compilation_cache.compilation_cache")
# JAX's functions that read and write the cache, under the names of every release, with what each gives for a miss.
_MISSES = {
    "get_executable_and_time": (None, None),
    "get_executable": None,
    "is_executable_in_cache": False,
    "put_executable_and_time": None,
    "put_executable": None,
}


def cache_folder() -> Any:
    """The folder of JAX's compilation cache, if one is set."""
    if "jax" not in sys.modules:
        return None
    caches = (getattr(sys.modules.get(name), "_cache", None) for name in _CACHE_MODULES)
    # Old releases have no option, and keep only the cache itself.
    return sys.modules["jax"].config.values.get(CACHE_FOLDER_OPTION) or next(filter(None, caches), None)


def guard_cache(is_allowed: Callable[[], bool]) -> None:
    """Make each use of JAX's compilation cache a miss, unless `is_allowed` says otherwise at that moment."""

    def guarded(function: Callable[..., Any], miss: Any, *args: Any, **options: Any) -> Any:
        return function(*args, **options) if is_allowed() else miss

    if sys.modules["jax"].__version_info__ < (0, 4, 12):
        importlib.import_module(_CACHE_MODULES[1])
    for module in filter(None, map(sys.modules.get, _CACHE_MODULES)):
        for name in _MISSES.keys() & vars(module).keys():
            setattr(module, name, partial(guarded, getattr(module, name), _MISSES[name]))


# The hook `loading`.

# XLA's own caches would put each side's folder into every key, so that no two sides had a program in common.
_XLA_CACHES_OPTION = "jax_persistent_cache_enable_xla_caches"


def route_cache(folder: str, read: Route, build: Route, write: Route, key: Route, run: Route) -> None:
    """Turn JAX's compilation cache on, and send all that it does through these functions.

    Each gets a callable that does the real work, last. Before that, `read` gets the key and may return None for a
    miss, `write` gets the key and the executable, and `run` the executable and its arguments. Only the callable of
    `run` takes arguments, which are those of the program. The callable of `build` is XLA's compiler.
    """
    cache, runner = _private("compilation_cache"), _private("interpreters.pxla").ExecuteReplicated
    get, put, make_key, execute = (
        cache.get_executable_and_time,
        cache.put_executable_and_time,
        cache.get_cache_key,
        runner.__call__,
    )
    config = sys.modules["jax"].config
    settings = {CACHE_FOLDER_OPTION: folder, **KEEP_EVERYTHING}
    if _XLA_CACHES_OPTION in config.values:
        settings[_XLA_CACHES_OPTION] = "none"
    for name, value in settings.items():
        config.update(name, value)

    def reading(its_key: str, *args: Any, **options: Any) -> Any:
        return read(its_key, partial(get, its_key, *args, **options)) or (None, None)

    def writing(its_key: str, name: str, executable: Any, *args: Any, **options: Any) -> None:
        # jaxlib 0.4.33 crashes in a loaded program for several devices.
        if len(executable.local_devices()) == 1:
            write(its_key, executable, partial(put, its_key, name, executable, *args, **options))

    compiler = _private("compiler")
    entry = "backend_compile_and_load" if hasattr(compiler, "backend_compile_and_load") else "backend_compile"
    compile_it = getattr(compiler, entry)
    setattr(compiler, entry, lambda *args, **options: build(partial(compile_it, *args, **options)))
    cache.get_executable_and_time, cache.put_executable_and_time = reading, writing
    cache.get_cache_key = lambda *args, **options: key(partial(make_key, *args, **options))
    runner.__call__ = lambda self, *args: run(self.xla_executable, args, partial(execute, self))


# Compiling for a GPU. Its self-test would need the CUDA plugin, so these two check their own hook.


class _Handed(BaseException):
    """Carries what JAX was about to hand to the CPU's compiler."""


@contextmanager
def _replaced(owner: Any, name: str, stand_in: Any) -> Iterator[None]:
    from jaxperf.probe.case import Skipped

    if not (real := getattr(owner, name, None)):
        raise Skipped(
            f"jaxperf cannot compile for a GPU, because this JAX has moved `{name}`. "
            "Your code is not at fault. Upgrade jaxperf, or choose an earlier JAX"
        )
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, real)


def lowered_for_gpu(traced: Any) -> Any:
    # A callback's lowering asks for the backend, and would refuse that of the CPU.
    with _replaced(
        _private("interpreters.mlir").ModuleContext, "get_backend", lambda self, *_, **__: self.backend
    ):
        return traced.lower(lowering_platforms=("cuda",))


def options_of(lowered: Any) -> Any:
    """The compiler's options that the program gave to `jit`."""
    return lowered._lowering._compiler_options_kvs


def compiled_for_gpu(lowered: Any, description: str, dump_folder: str) -> Any:
    """Let JAX prepare the compilation for its CPU devices, and give that to the GPU's compiler in their place."""
    from jax.experimental import topologies

    def hand_over(backend: Any, module: Any, devices: Any, options: Any, *_: Any, **__: Any) -> None:
        raise _Handed(module, [device.id for device in devices.flat], options)

    jax, compiler = sys.modules["jax"], _private("compiler")
    try:
        with _replaced(compiler, "compile_or_get_cached", hand_over):
            lowered.compile()
    except _Handed as handed:
        module, numbers, options = handed.args
    shape = f"1x1x{jax.device_count()}"
    gpus = topologies.get_topology_desc(platform="cuda", target_config=description, topology=shape).devices
    ours = {"xla_dump_to": dump_folder, "xla_gpu_autotune_level": 0}
    if jax.__version_info__ >= (0, 11, 0):
        ours["xla_dump_emitter_re"] = "ptx"
    options.env_option_overrides = [*options.env_option_overrides, *ours.items()]
    chosen = _private("lib").xla_client.DeviceList(tuple(gpus[number] for number in numbers))
    return compiler.backend_compile_and_load(gpus[0].client, module, chosen, options, [])


# Helpers that need no hook.


def numbers_of(array: Any) -> Any:
    """An array of random keys holds its numbers in another array."""
    return getattr(array, "_base_array", array)


def keep_programs_at_exit() -> None:
    """One of JAX's exit handlers forgets every compiled program. Where it has moved, they are compiled again."""
    if clean_up := getattr(_private("api"), "clean_up", None):
        atexit.unregister(clean_up)


def clear_caches() -> None:
    """Forget every traced and compiled program."""
    if not (jax := sys.modules.get("jax")):
        return
    if hasattr(jax, "clear_caches"):
        jax.clear_caches()
        return
    # Before 0.4.9: the same caches, one by one.
    _private("pjit")._cpp_pjit_cache.clear()
    for function in filter(is_jitted, gc.get_objects()):
        function._clear_cache()
    for module in _loaded_private_modules():
        for value in vars(module).values() if module is not _private("xla_bridge") else ():
            if not isinstance(value, type) and hasattr(value, "cache_clear"):
                value.cache_clear()
