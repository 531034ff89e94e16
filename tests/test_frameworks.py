"""Benchmarks written for other frameworks, run with the real ones.

In each, one row has a planted slowdown and another is the same code on both sides. Both only sleep.
"""

import json

import pytest

JAX = "0.4.8"
PLANTED = ("--head-env", "SLOW=1", "--threshold", 2, "--watch", 0.1)
PRELUDE = """
    import os, time
    def planted(): time.sleep(0.04 if "SLOW" in os.environ else 0.002)
    def steady(): time.sleep(0.003)
"""


def rows_of(workspace, suite, *words, code=1):
    return workspace.results(JAX, JAX, "--suite", suite, *PLANTED, *words, code=code)


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def test_pytest_benchmarks_with_fixtures_classes_and_skips(workspace):
    workspace.write("pytest.ini", "[pytest]\naddopts = --benchmark-sort=name --cov\nfilterwarnings = error")
    workspace.write("conftest.py", "import pytest\n@pytest.fixture(scope='module')\ndef seven(): yield 7")
    tests = """
    import pytest

    @pytest.mark.parametrize("call", [planted, steady])
    def test_call(benchmark, call):
        benchmark(call)

    class TestResults:
        def test_result(self, benchmark, seven):
            assert benchmark(lambda x, by: steady() or x * by, seven, by=2) == 14

        def test_wrong(self, benchmark):
            assert benchmark(steady) == "something"

    def test_pedantic(benchmark):
        benchmark.pedantic(lambda items: items.pop()(), setup=lambda: (([planted],), {}), rounds=5)

    @pytest.mark.benchmark
    def test_marked(seven):
        planted()

    @pytest.mark.skip(reason="not today")
    def test_skipped(benchmark): pass

    def test_no_benchmark(): pass
    """
    workspace.write("test_a.py", PRELUDE + tests)
    rows = {name.removeprefix("test_a.py::"): row for name, row in rows_of(workspace, ".").items()}
    assert verdicts(rows) == {
        "test_call[planted]": "slower",
        "test_call[steady]": "same",
        "TestResults::test_result": "same",
        "TestResults::test_wrong": "failed",
        "test_pedantic": "slower",
        "test_marked": "slower",
        "test_marked.first_call": "slower",
        "test_skipped": "skipped",
    }
    assert "AssertionError" in rows["TestResults::test_wrong"]["notes"][0]
    assert rows["test_skipped"]["notes"] == ["both sides: it asked to be skipped"]
    listed = workspace.run("compare", JAX, JAX, "--list", "--suite", "test_a.py::test_call[steady]").stdout
    assert listed == "test_a.py::test_call[steady]\n"


@pytest.mark.thorough
def test_the_real_plugin_serves_its_attributes_options_and_hooks_under_strict_pytest(workspace):
    workspace.write("pytest.ini", "[pytest]\nstrict = true\nfilterwarnings = error")
    conftest = """
    def pytest_configure(config): config.getoption("benchmark_min_rounds")
    def pytest_benchmark_update_json(config, benchmarks, output_json): pass
    """
    workspace.write("conftest.py", conftest)
    tests = """
    import jax, pytest
    @pytest.mark.parametrize("n", [3])
    def test_attributes(benchmark, n):
        benchmark(steady)
        assert (benchmark.params, benchmark.param) == ({"n": 3}, "3")
        assert benchmark.stats.stats.ops > 0 and benchmark.stats["total"] > 0

    class Model:
        def step(self): planted()
    def test_weave(benchmark_weave):
        benchmark_weave(Model.step, lazy=True)
        Model().step()

    def test_pedantic_is_warm(benchmark):
        traces = []
        call = jax.jit(lambda: traces.append(1) or time.sleep(0.001))
        call()
        benchmark.pedantic(lambda: (call(), planted()))
        assert len(traces) == 1
    """
    workspace.write("test_a.py", PRELUDE + tests)
    assert verdicts(rows_of(workspace, "test_a.py")) == {
        "test_a.py::test_attributes[3]": "same",
        "test_a.py::test_weave": "slower",
        "test_a.py::test_pedantic_is_warm": "slower",
    }


@pytest.mark.thorough
def test_plain_tests_are_timed_on_their_first_call_and_on_later_ones(workspace):
    tests = """
    import functools, unittest
    def test_once(tmp_path):
        (tmp_path / "folder").mkdir()
        planted()
    compiled = functools.cache(planted)
    def test_compiles():
        compiled()
        steady()
    def test_once_on_base(tmp_path):
        (tmp_path / "folder").mkdir(exist_ok="SLOW" in os.environ)
    class Case(unittest.TestCase):
        def setUp(self): planted()
        def test_steady(self): steady()
        def test_wrong(self): self.assertEqual(1, 2)
    """
    workspace.write("test_a.py", PRELUDE + tests)
    rows = {name.removeprefix("test_a.py::"): row for name, row in rows_of(workspace, "test_a.py").items()}
    assert verdicts(rows) == {
        "test_once": "slower",
        "test_once.first_call": "slower",
        "test_compiles": "same",
        "test_compiles.first_call": "slower",
        "test_once_on_base": "skipped",
        "test_once_on_base.first_call": "same",
        "Case::test_steady": "same",
        "Case::test_steady.first_call": "same",
        "Case::test_wrong": "failed",
        "Case::test_wrong.first_call": "failed",
    }


def test_google_benchmarks_with_arguments_pauses_and_skips(workspace):
    source = """
    import google_benchmark as benchmark

    @benchmark.register
    @benchmark.option.arg(0)
    @benchmark.option.arg(1)
    def call(state):
        function = [planted, steady][state.range(0)]
        while state:
            function()

    @benchmark.register(name="paused (twice)")
    def paused(state):
        planted()
        while state:
            state.pause_timing()
            planted()
            state.resume_timing()
            steady()

    @benchmark.register
    @benchmark.option.use_manual_time()
    def manual(state):
        while state:
            state.set_iteration_time(8 if "SLOW" in os.environ else 1)

    @benchmark.register
    @benchmark.option.arg_names(["iterations", "threads"])
    @benchmark.option.args([1, 0])
    @benchmark.option.iterations(3)
    def named(state):
        assert (state.range(0), state.range(1)) == (1, 0)
        while state:
            steady()

    @benchmark.register
    def skipped(state):
        state.skip_with_error("needs 8 devices")

    if __name__ == "__main__":
        benchmark.main()
    """
    workspace.write("b.py", PRELUDE + source)
    rows = rows_of(workspace, "b.py")
    assert verdicts(rows) == {
        "b.call/0": "slower",
        "b.call/1": "same",
        "b.paused (twice)": "same",
        "b.manual/manual_time": "slower",
        "b.named/iterations:1/threads:0/iterations:3": "same",
        "b.skipped": "skipped",
    }
    assert rows["b.manual/manual_time"]["head"] == 8


def test_a_notebook_is_timed_in_the_state_that_its_cells_left(workspace):
    cells = [
        "%pip install jax==0.5.0 flax\n%matplotlib inline",
        PRELUDE.replace("\n    ", "\n"),
        "call = planted\n%timeit call()\ncall = steady\nresult = %timeit -o -n 3 call()\nassert result.best > 0",
        "%%timeit -n 1 items = [planted]\n# one a call\nitems.pop()()",
        "%time made = planted() or 5\nassert made == 5",
        "uv = set()\nuv.add(1)\nuv = uv.update([2]) or uv\nassert len(uv) == 2",
        "time.sleep(0.5 * ('SLOW' in os.environ))",
        "1 / 0",
    ]
    code = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": 1, "source": c} for c in cells
    ]
    code[-1]["metadata"]["tags"] = ["raises-exception"]
    file = workspace.write(
        "n.ipynb", json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": code})
    )
    before = file.read_bytes()
    done = workspace.run(
        "compare", JAX, JAX, "--suite", file, *PLANTED, "-b", "time|remaining", "--json", "-", code=1
    )
    assert {row["name"]: row["verdict"] for row in json.loads(done.stdout)["results"]} == {
        "n.timeit(call())": "slower",
        "n.timeit(call() #2)": "same",
        "n.timeit(items.pop()())": "slower",
        "n.time(made = planted() or 5)": "slower",
        "n.remaining": "slower",
    }
    assert "Left out `%pip install jax==0.5.0 flax`" in done.stderr
    assert "add --with flax\n" in done.stderr
    assert file.read_bytes() == before


def test_each_timeit_call_of_a_script_is_a_row_of_time_per_call(workspace):
    source = """
    import timeit
    loops, _ = timeit.Timer(planted).autorange()
    for name in ("steady", "planted"):
        print(min(timeit.repeat(f"{name}()", f"from __main__ import {name}", number=loops)) / loops)
    """
    workspace.write("s.py", PRELUDE + source)
    rows = rows_of(workspace, "s.py", "-b", "timeit")
    assert verdicts(rows) == {
        "s.timeit(line 7)": "slower",
        "s.timeit(line 9)": "same",
        "s.timeit(line 9 #2)": "slower",
    }
    assert 0.04 <= rows["s.timeit(line 7)"]["head"] < 0.4


@pytest.mark.thorough
def test_a_module_runs_as_under_python_dash_m(workspace):
    workspace.write("pkg/__init__.py", "")
    workspace.write("pkg/model.py", PRELUDE)
    workspace.write(
        "pkg/train.py",
        "from . import model\nfor _ in range(20): model.planted()\nprint(__name__, __package__)",
    )
    found = workspace.json(
        "compare", JAX, JAX, "--suite", "pkg.train", *PLANTED, "-b", "remaining", "--public", "output", code=1
    )
    assert found["printed"][1].startswith("__main__ pkg\n")
    same = workspace.results(JAX, JAX, "--suite", "pkg/train.py", "--threshold", 2, "-b", "remaining")
    assert verdicts(same) == {"train.remaining": "same"}


@pytest.mark.parametrize(
    ("name", "source", "sought"),
    [
        ("test_a.py", "import pytest\ndef test_a(): pass\ndel test_a", "pytest tests"),
    ],
)
def test_a_suite_without_rows_fails_and_says_what_was_looked_for(workspace, name, source, sought):
    workspace.write(name, source)
    assert f"looked for: {sought}" in workspace.run("compare", JAX, JAX, "--suite", name, code=2).stderr


def test_a_program_that_times_too_many_statements_is_refused_even_if_it_catches_errors(workspace):
    source = """
        import contextlib, timeit
        for _ in range(1001):
            with contextlib.suppress(Exception):
                timeit.timeit("pass", number=2)
    """
    workspace.write("s.py", source)
    assert "over 1,000 statements" in workspace.run("compare", JAX, JAX, "--suite", "s.py", code=2).stderr


@pytest.mark.parametrize(("name", "suite"), [("track_sum", "my suite"), ("run", "my suite/b.py")])
def test_a_spawned_child_can_import_the_benchmarks_functions(workspace, name, suite):
    source = f"""
        import multiprocessing
        def square(x): return x * x
        def {name}():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return sum(pool.map_async(square, [1, 2]).get(30))
    """
    workspace.write("my suite/b.py", source)
    points = workspace.json("run", JAX, "--suite", suite, "--rounds", 1, "-b", "sum|first")["points"]
    assert [point["status"] for point in points] == ["measured"]


def test_a_suite_may_ask_for_several_devices_as_it_is_imported(workspace):
    source = """
        import os
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
        import jax, numpy
        jax.pmap(lambda x: x)(numpy.ones(4))
        def track_devices(): return jax.device_count()
    """
    workspace.write("b.py", source)
    assert workspace.json("run", JAX, "--suite", "b.py", "--rounds", 1)["points"][0]["value"] == 4
