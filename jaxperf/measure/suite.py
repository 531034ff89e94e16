"""A suite: the files that hold benchmarks, and the cases that they give."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxperf.errors import JaxperfError
from jaxperf.files import digest
from jaxperf.measure import forms
from jaxperf.probe.fingerprint import canonical
from jaxperf.progress import log
from jaxperf.project import read_config
from jaxperf.records.model import BenchmarkInfo

MAX_FILES = 1000
PROGRAM_TIMEOUT = 600.0

_MEASURES = {
    "run": {
        "first_call": "The first call in a fresh process, with tracing and compilation.",
        "peak_memory": "The peak resident memory of a fresh process, over two calls.",
        "steady_call": "A call once everything is compiled.",
    },
    "script": {
        "import": "The time that the script spends importing.",
        "compilation": "The time that JAX spends tracing, lowering and compiling for the script.",
        "remaining": "The script's time less import and compilation.",
    },
}


@dataclass(frozen=True)
class Case:
    """A benchmark, and how to run it."""

    info: BenchmarkInfo
    address: dict[str, Any] = field(default_factory=dict)
    """Tells a worker where to find it."""
    group: str = ""
    """Cases of one group share their workers."""
    once: bool = False
    """Gives one sample for each process."""
    timeout: float = PROGRAM_TIMEOUT
    floor: float | None = None
    """Values below this are too small to compare."""
    cache_key: str | None = None

    @property
    def name(self) -> str:
        return self.info.name


@dataclass(frozen=True)
class Suite:
    root: Path
    modules: tuple[str, ...] = ()
    """The asv modules, relative to the root. Only a worker can list their benchmarks."""
    cases: tuple[Case, ...] = ()
    timeout: float | None = None


def builtin_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    return package / "benchmarks" if (package / "benchmarks").is_dir() else package.parent / "benchmarks"


def _file_cases(
    root: Path, path: Path, form: str, function: str = "run", arguments: Sequence[str] = ()
) -> list[Case]:
    file = path.relative_to(root)
    stem = ".".join(file.with_suffix("").parts) + ("" if function == "run" else f".{function}")
    version = digest([canonical(forms.parse(path)), list(arguments)])
    source = path.read_text("utf-8-sig", errors="replace")[:20_000]
    address = {
        "form": form,
        "root": str(root),
        "file": str(file),
        "function": function,
        "arguments": list(arguments),
    }
    cases = []
    for measure, description in _MEASURES[form].items():
        unit, kind = ("bytes", "peakmemory") if measure == "peak_memory" else ("seconds", "time")
        info = BenchmarkInfo(f"{stem}.{measure}", unit, version, kind, description=description, source=source)
        floor = 0.01 if form == "script" else None
        cases.append(Case(info, address | {"measure": measure}, stem, measure != "steady_call", floor=floor))
    return cases


def _python_files(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(f for f in folders if f[0] != "." and not Path(parent, f, "pyvenv.cfg").exists())
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py") and name[0] != ".")


def _folder_suite(root: Path, timeout: float | None) -> Suite:
    if benchmark_dir := read_config(root, any_project=True).get("benchmark_dir", ""):
        root = (root / str(benchmark_dir)).resolve()
    elif (root / "benchmarks/__init__.py").exists() and not (root / "__init__.py").exists():
        root = root / "benchmarks"
    modules, cases = [], []
    for count, path in enumerate(_python_files(root)):
        if count == MAX_FILES:
            raise JaxperfError(
                f"{root} has over {MAX_FILES} Python files. Name the folder of the benchmarks alone."
            )
        try:
            tree = forms.parse(path)
        except JaxperfError:
            modules.append(path)  # The worker reports it in a row of its own, and the rest go on.
            continue
        form = forms.form_of(tree)
        in_package = (path.parent / "__init__.py").exists() and path.name != "__main__.py"
        if form == "run":
            cases += _file_cases(root, path, form)
        elif form == "asv" or in_package or forms.may_inherit_benchmarks(tree):
            modules.append(path)
    if not modules and not cases:
        raise JaxperfError(
            f"{root} holds no asv benchmarks and no file with run(). To time a script, name its file."
        )
    return Suite(root, tuple(str(path.relative_to(root)) for path in modules), tuple(cases), timeout)


def open_suite(
    location: str | Path | None,
    arguments: Sequence[str] = (),
    form: str | None = None,
    timeout: float | None = None,
) -> Suite:
    """The built-in suite, a folder, a file, or `file.py:function`."""
    path, function = Path(location or builtin_folder()).expanduser(), None
    if not path.exists() and ":" in path.name:
        name, _, function = path.name.rpartition(":")
        path = path.with_name(name)
    if not path.exists():
        raise JaxperfError(f"There is no file or folder at {path}. Check the path after --suite.")
    path = path.resolve()
    if path.suffix == ".ipynb":
        raise JaxperfError(f"{path.name} is a notebook. Make a script of it: jupyter nbconvert --to script.")
    if arguments and (path.is_dir() or function or form not in (None, "script")):
        raise JaxperfError(
            "Arguments after -- go to a plain script. Name one with --suite, or leave them out."
        )
    if path.is_dir():
        return _folder_suite(path, timeout)
    tree = forms.parse(path)
    if not tree.body:
        raise JaxperfError(f"{path} holds no code. Check the path after --suite.")
    if function and function not in forms.bound_names(tree):
        raise JaxperfError(
            f"{path} does not define {function!r} at its top level. Name a function that it does."
        )
    chosen = "run" if function else form or ("script" if arguments else forms.form_of(tree))
    if chosen == "asv":
        return Suite(path.parent, (path.name,), timeout=timeout)
    if chosen == "script" and not form:
        log.info(f"Running {path.name} as a plain script (--form overrides this)")
    cases = _file_cases(path.parent, path, chosen, function or "run", arguments)
    return Suite(path.parent, cases=tuple(cases), timeout=timeout)
