"""Finds what a project has that can be measured, where nothing names it."""

import re
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.project import ASV_CONFIGS, PLUGIN, adopted, read_config
from jaxperf.suites.suite import open_suite

_BENCHMARK_FOLDERS = ("benchmarks", "benchmark", "bench", "asv_bench", "perf")
_TEST_FOLDERS = ("tests", "test")
_TIMED_TEST = re.compile(r"def test\w*\([^)]*\bbenchmark\b")


def own_asv_folder(top: Path) -> Path | None:
    """Return the folder of an asv.conf.json that tracks the project's commits, and does not use our plugin."""
    folders = (top, *sorted(path.parent for name in ASV_CONFIGS for path in top.glob(f"[!.]*/{name}")))
    configs = ((folder, read_config(folder, any_project=True)) for folder in folders)
    return next(
        (folder for folder, config in configs if config and PLUGIN not in str(config.get("plugins"))), None
    )


def _holds_benchmarks(path: Path) -> bool:
    try:
        return bool(open_suite(path).entries)
    except JaxperfError:
        return False


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def find_suite(top: Path) -> Path | None:
    """Return its benchmarks, or else its timed tests, its training script, or its tests."""
    if folder := own_asv_folder(top):
        return adopted(folder).suite
    tests = [top / name for name in _TEST_FOLDERS if (top / name).is_dir()]
    timed = [path for folder in tests for path in folder.rglob("*.py") if _TIMED_TEST.search(_text(path))]
    candidates = (
        *(folder / name for folder in (top, *tests) for name in _BENCHMARK_FOLDERS),
        *sorted(top.glob("bench*.py")),
        *(timed if len(timed) == 1 else tests * bool(timed)),
        *(top / name for name in ("train.py", "scripts/train.py")),
        *sorted(top.glob("train*.py")),
        top / "main.py",
        *tests,
    )
    return next((path for path in candidates if path.exists() and _holds_benchmarks(path)), None)
