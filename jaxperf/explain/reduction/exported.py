"""Turns the stored source of a built-in benchmark into a file that runs with JAX and NumPy alone."""

import ast
import builtins
import re
import symtable
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import jaxperf
from jaxperf.probe.jax_internals import COMPILE_EVENT
from jaxperf.records.model import BenchmarkInfo

_PACKAGE = Path(jaxperf.__file__).parent
_SHARED = ("workloads/workload.py", "workloads/compat.py", "probe/counting.py")
_BASE = re.compile(r"\Aclass (\w+)\((Timed|Counted|PeakMemory|FreshProcess)\):")
_FUTURE = "from __future__ import annotations\n\n"
_OTHER_IMPORTS = {
    "time": "import time",
    "sys": "import sys",
    "resource": "import resource",
    "subprocess": "import subprocess",
    "SimpleNamespace": "from types import SimpleNamespace",
}
_TIMED = """\
def setup():
    return ({made},)


{run}


if __name__ == "__main__":
    arguments, seconds = setup(), []
    for _ in range(10):
        started = time.perf_counter()
        jax.block_until_ready(run(*arguments))
        seconds.append(time.perf_counter() - started)
    print(f"jax {{jax.__version__}}: one call {{1000 * min(seconds):.3f}} ms")"""
_COUNTED = """\
{run}


if __name__ == "__main__":
    print(f"jax {{jax.__version__}}: {{track_count()}} {unit}")"""
# For each base class: the function that does what the harness would do.
_RUNS = {
    "Timed": """\
def run(made):
    return made.run(*(made.fresh_args() if made.fresh_args else made.args))""",
    "FreshProcess": """\
def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)""",
    "Counted": """\
def track_count():
    made = {made}
    made.run_once()
    arguments = jax.block_until_ready(made.fresh_args()) if made.fresh_args else made.args
    return {name}().count(lambda: jax.block_until_ready(made.run(*arguments)), made)""",
    "PeakMemory": """\
def track_count():
    {made}.run_once()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)""",
}


def _text(node: ast.stmt, source: str) -> str:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(source.splitlines()[first - 1 : node.end_lineno])


def _definitions(source: str) -> Iterator[tuple[str, str]]:
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, _text(node, source)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            yield node.targets[0].id, _text(node, source)


@cache
def _imports() -> dict[str, str]:
    """Return, for each name that the library's files import from elsewhere, its statement."""
    found = dict(_OTHER_IMPORTS)
    for path in [*sorted(_PACKAGE.glob("workloads/*.py")), *(_PACKAGE / name for name in _SHARED)]:
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.Import | ast.ImportFrom) and "jaxperf" not in ast.unparse(node):
                start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
                found |= {one.asname or one.name: f"{start} {ast.unparse(one)}" for one in node.names}
    return found


@cache
def _shared() -> dict[str, str]:
    """A benchmark's stored source leaves these out, as they do not count towards its version."""
    return dict(pair for name in _SHARED for pair in _definitions((_PACKAGE / name).read_text("utf-8")))


def _undefined(source: str) -> list[str]:
    tables = [top := symtable.symtable(source, "reproducer", "exec")]
    for table in tables:
        tables += table.get_children()
    used = {one.get_name() for table in tables for one in table.get_symbols() if one.is_global()}
    defined = {one.get_name() for one in top.get_symbols() if one.is_assigned() or one.is_imported()}
    return sorted(used - defined - set(dir(builtins)))


def _completed(parts: list[str], size: str) -> str | None:
    """Define what the parts lack, until nothing is lacking. Returns None for a name that is not ours."""
    imports: set[str] = set()
    shared = _shared() | {
        "sized": f"def sized(default, full):\n    return {size}",
        "COMPILE_EVENT": f"COMPILE_EVENT = {COMPILE_EVENT!r}",
        "require": "def require(hook):\n    pass",
    }
    while True:
        # Functions come first, as constants and namespaces refer to them.
        ordered = sorted(parts[:-1], key=lambda part: not part.startswith(("def ", "class ", "@")))
        source = "\n\n\n".join(
            ["\n".join(sorted(imports, key=lambda one: (one[0] == "f", one))), *ordered, parts[-1]]
        )
        # An alias that only annotations use is not stored, and not needed.
        lacking = sorted({*_undefined(_FUTURE + source), *_imports().keys() & _undefined(source)})
        if not lacking:
            return source
        name = lacking[0]
        members = sorted(set(re.findall(rf"(?<![\w.]){name}\.(\w+)", source)))
        if name in _imports():
            imports.add(_imports()[name])
        elif name in shared:
            parts.insert(0, shared[name])
        elif members and any(_PACKAGE.glob(f"*/{name}.py")):
            parts.insert(-1, f"{name} = SimpleNamespace({', '.join(f'{one}={one}' for one in members)})")
        else:
            return None


def exported(info: BenchmarkInfo, size: str) -> str | None:
    """Return the file, which prints the benchmark's value; or None if the benchmark needs more than JAX."""
    if not (match := _BASE.match(info.source)):
        return None
    name, base = match.groups()
    try:
        source = _BASE.sub(f"class {name}:", info.source)
        parts = [_text(node, source) for node in reversed(ast.parse(source).body)]
        if re.search(r"(?m)^    x64 = True", source):
            parts.append('jax.config.update("jax_enable_x64", True)')
        made = f"{name}().workload({', '.join(info.params)})"
        ending = _TIMED if base in ("Timed", "FreshProcess") else _COUNTED
        parts.append(ending.format(run=_RUNS[base].format(made=made, name=name), made=made, unit=info.unit))
        completed = _completed(parts, size)
    except SyntaxError:
        return None
    return completed and f"{_FUTURE}{completed}\n"
