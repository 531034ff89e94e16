"""Exported workloads and shipped reproducers run with JAX and NumPy alone."""

import ast
import json
import re
import sys

import pytest
from conftest import REPOSITORY

from jaxperf.explain.reduction.exported import exported
from jaxperf.history.series import load_history
from jaxperf.records.model import BenchmarkInfo

RUN_ALL = """
import contextlib, io, json, runpy, jax, pathlib
printed = {{}}
for path in sorted(pathlib.Path({folder!r}).glob("*.py")):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        runpy.run_path(str(path), run_name="__main__")
    printed[path.stem] = out.getvalue()
    jax.config.update("jax_enable_x64", False)
print(json.dumps(printed))
"""
ONE_OF_EACH_KIND = (
    "Call.time_call('shard_map')",
    "Wide.time_call('trace')",
    "SmallMatrixScan",
    "ToHost",
    "RowCalls",
    "TemporaryBytes",
    "UnrolledPasses",
    "SplitThenNormal.time_call('jit', 3)",
)


@pytest.fixture(scope="module")
def curves():
    return load_history(REPOSITORY / "docs/history")[0].curves


@pytest.fixture(scope="module")
def exports(curves):
    return {name: exported(curve.benchmark, "default") for name, curve in curves.items()}


@pytest.fixture(scope="module")
def shipped(curves):
    found = ((name, step) for name, curve in curves.items() for step in curve.steps if step.diagnosis)
    return {
        f"{name} in {step.after}": step.diagnosis.reproduction.source
        for name, step in found
        if step.diagnosis.reproduction
    }


def assert_each_prints_a_value(sources, in_release, folder):
    for number, source in enumerate(sources):
        (folder / f"file{number}.py").write_text(source)
    printed = json.loads(in_release("0.4.33", RUN_ALL.format(folder=str(folder))))
    assert len(printed) == len(sources) > 0
    for text in printed.values():
        assert re.fullmatch(r"jax 0\.4\.33\b.*: [a-z ]*[\d.]+ \w+\n", text)


def test_shipped_reproducers_and_each_kind_of_export_run_by_themselves(
    exports, shipped, in_release, tmp_path
):
    kinds = [source for name, source in exports.items() if any(kind in name for kind in ONE_OF_EACH_KIND)]
    assert_each_prints_a_value([*shipped.values(), *kinds], in_release, tmp_path)


@pytest.mark.thorough
def test_every_export_runs_by_itself(exports, in_release, tmp_path):
    assert_each_prints_a_value(list(exports.values()), in_release, tmp_path)


def test_they_import_only_jax_and_numpy(exports, shipped):
    for name, source in (exports | shipped).items():
        assert source, name
        nodes = list(ast.walk(ast.parse(source)))
        modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        outside = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
        assert outside <= {"jax", "jaxlib", "numpy"}, name


def test_a_benchmark_that_needs_other_names_is_not_exported():
    source = "class Mine(Timed):\n    def workload(self):\n        return my_library.thing()"
    assert exported(BenchmarkInfo("b.Mine.time_call", "seconds", "v1", source=source), "default") is None


@pytest.mark.thorough
def test_run_gives_an_unfixed_regression_a_reproducer_that_is_slower_by_itself(workspace):
    chosen = ("-b", "eager.PythonCalls.track_count('add')", "--results", "results")
    workspace.run("run", "0.4.31,0.4.33", *chosen, "--rounds", 1, "--explain", "--budget", 5)
    (curve,) = load_history(workspace.path / "results")[0].curves.values()
    file = curve.steps[0].diagnosis.reproduction
    assert (file.release, file.ratio) == ("0.4.33", pytest.approx(curve.steps[0].ratio, rel=0.2))
