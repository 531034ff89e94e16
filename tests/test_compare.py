"""`jaxperf compare` on real releases. Verdicts come from tracked values or sleeps, never from real speed."""

import pytest

import jaxperf
from jaxperf.records import store

OLD, NEW = "0.4.8", "0.4.9"
ASV_SUITE = """
    import os, time
    import jax, jax.numpy as jnp
    from asv_runner.benchmarks.mark import skip_for_params
    from helper import PATCH

    def track_patch():
        print("printing does not disturb the protocol")
        return 2 ** PATCH

    class Cached:
        params = [1, 2, 3]
        def setup_cache(self):
            open("side-file", "w").write("7")
            return {"n": 100}
        def setup(self, cache, n):
            if n == 2:
                raise NotImplementedError("two is not supported")
        @skip_for_params([(3,)])
        def track_value(self, cache, n):
            return cache["n"] * n + int(open("side-file").read())

    class SetupEachCall:
        def setup(self):
            self.items = [0.002 * 20 ** (PATCH - 8)]
        def time_pop(self):
            time.sleep(self.items.pop())

    def track_a_turns_on_x64():
        jax.config.update("jax_enable_x64", True)
        os.environ["LEAKED"] = "1"
        return jnp.ones(1).dtype.itemsize

    def track_b_is_not_affected():
        return jnp.ones(1).dtype.itemsize + len(os.environ.get("LEAKED", ""))

    def mem_list():
        return [0] * 1000

    def peakmem_block():
        b"x" * (600_000_000 * (PATCH - 8))

    def timeraw_sleep():
        return f"time.sleep({0.01 * 20 ** (PATCH - 8)})", "import time"

    if PATCH == 9:
        def track_new():
            return 1
"""


def test_an_asv_suite_of_every_kind(workspace):
    workspace.write("my süite/bench.py", ASV_SUITE)
    workspace.write("my süite/helper.py", "import jax\nPATCH = jax.__version_info__[2]")
    workspace.write(
        "my süite/a_x64.py", "import jax\njax.config.update('jax_enable_x64', True)\ndef track_x(): return 1"
    )
    workspace.write("my süite/broken.py", "import flaxx\ndef time_x(): pass")
    found = workspace.json("compare", OLD, NEW, "--suite", "my süite", "--markdown", "out.md", code=1)
    rows = {row["name"].removeprefix("bench."): row for row in found["results"]}

    assert found["schema"] == 1
    assert [found["base"][key] for key in ("jax", "jaxlib", "python", "bridged")] == [
        OLD,
        "0.4.13",
        "3.11",
        True,
    ]
    assert found["differences"] == ["numpy 1.24.2 -> 1.24.3"]
    assert [rows["track_patch"][key] for key in ("base", "head")] == [256, 512]
    assert rows["track_patch"]["ratio"] == pytest.approx(2)
    for name in ("track_patch", "SetupEachCall.time_pop", "peakmem_block", "timeraw_sleep"):
        assert rows[name]["verdict"] == "slower"
    assert rows["Cached.track_value(1)"]["head"] == 107
    assert rows["Cached.track_value(2)"]["notes"] == ["both sides: its setup raised NotImplementedError"]
    assert rows["Cached.track_value(3)"]["verdict"] == "skipped"
    assert (rows["track_a_turns_on_x64"]["head"], rows["track_b_is_not_affected"]["head"]) == (8, 4)
    assert rows["mem_list"]["head"] > 8000
    assert rows["track_new"]["notes"] == ["0.4.8: it does not exist on this side"]
    assert "(broken.py, line 1). If flaxx is a package, add --with flaxx" in rows["broken"]["notes"][0]
    assert found["results"][0]["verdict"] == "slower"
    assert "Bridged" in (workspace.path / "out.md").read_text()
    (record,) = store.load_all(workspace.path / ".asv/results", "comparison")
    assert record.rounds["bench.track_patch"][0][1].samples == (512,)


@pytest.mark.thorough
def test_a_run_file_reports_three_measures_and_warns(workspace):
    source = """
        import os, time
        import jax, jax.numpy as jnp
        from sibling import SLOW
        os.environ["XLA_FLAGS"] = ""

        def setup():
            return (jnp.ones(4),)

        class Late:
            def block_until_ready(self):
                time.sleep(0.5 * SLOW)

        def run(x):
            return {"late": [Late()], "value": jax.jit(lambda x: x + SLOW)(x)}

        if __name__ == "__main__":
            raise SystemExit("never run")
    """
    file = workspace.write("prög ram.py", source)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    workspace.write("sibling.py", "import os\nSLOW = int(os.environ.get('SLOW', 0))")
    flags = "XLA_FLAGS=--xla_cpu_enable_fast_math=false"
    rows = workspace.results(
        OLD, OLD, "--suite", file, "--head-env", "SLOW=1", "--env", flags, "--max-pairs", 6, code=1
    )
    assert set(rows) == {f"prög ram.{measure}" for measure in ("first_call", "steady_call", "peak_memory")}
    steady = rows["prög ram.steady_call"]
    assert steady["verdict"] == "slower"
    for warning in ("recompile", "different values"):
        assert warning in " ".join(steady["notes"])
    (record,) = store.load_all(workspace.path, "comparison")
    assert [target.release for target in record.targets] == [None, None]


@pytest.mark.thorough
def test_a_script_is_split_and_its_output_shown(workspace):
    workspace.write("slow_import.py", "import time\ntime.sleep(0.5)")
    script = """
        import os, sys, time
        import slow_import
        import jax
        print(__name__, jax.__version__, sys.argv[1:], os.environ["MPLBACKEND"])
        time.sleep(0.02 if jax.__version__ == "0.4.8" else 0.4)
        sys.exit(0)
    """
    workspace.write("script.py", script)
    words = ("--suite", "script.py", "--max-pairs", 6, "--public", "output", "--", "--json", "a b")
    found = workspace.json("compare", OLD, NEW, *words, code=1)
    rows = {row["name"]: row for row in found["results"]}
    assert rows["script.remaining"]["verdict"] == "slower"
    assert rows["script.total"]["head"] > 0.9
    assert rows["script.import"]["base"] > 0.5
    assert rows["script.compilation"]["base"] == 0
    assert "__main__ 0.4.9 ['--json', 'a b'] Agg" in found["printed"][1]


def test_the_python_api_times_one_function_that_donates_its_argument(workspace):
    source = """
        import jax, jax.numpy as jnp
        setup = lambda: jnp.ones(8)
        step = jax.jit(lambda x: x + 1, donate_argnums=0)
    """
    options = jaxperf.Options(
        suite=f"{workspace.write('a.py', source)}:step", bench="steady", threshold=20, watch=0.2
    )
    (result,) = jaxperf.compare("0.4.31", "0.4.31", options).results
    assert (result.name, result.verdict) == ("a.step.steady_call", "same")


def test_an_api_that_one_side_lacks_is_the_users_error_with_its_line(workspace):
    workspace.write("old.py", "import jax\n\ndef run():\n    return jax.tree_map(abs, [1])")
    found = workspace.json("compare", OLD, "0.12.1", "--suite", "old.py", "-b", "steady", code=2)
    (note,) = found["results"][0]["notes"]
    assert note.startswith("0.12.1: AttributeError")
    assert note.endswith("(old.py, line 4)")
    assert "Python 3.11 -> 3.12" in found["differences"]


def test_nothing_needs_the_network_once_the_environments_are_built(workspace, python_of):
    python_of(OLD)
    workspace.write("b.py", "def track_width(): return 4")
    done = workspace.run("compare", OLD, OLD, "--suite", "b.py", env={"UV_OFFLINE": "1"})
    assert " ".join(done.stdout.splitlines()[-3].split()) == "same 1.00x 1.00 to 1.00 4 4 b.track_width"
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--head-env", "XLA_FLAGS=--no_such_flag"], "no_such_flag"),
        (["--env", "XLA_FLAGS=xla_cpu_x=1"], "two dashes"),
        (["--env", "A"], "NAME=VALUE"),
        (["--threshold", "0.1"], "1.1 for 10%"),
        (["--json", "no/such/folder.json"], "Cannot write"),
        (["--with", "flax, optax"], "not a requirement"),
        pytest.param(["--device", "gpu"], "no CUDA wheels", marks=pytest.mark.thorough),
    ],
)
def test_bad_usage_exits_2_with_the_cause(workspace, words, message):
    assert message in workspace.run("compare", OLD, NEW, *words, code=2).stderr


@pytest.mark.parametrize("version", [OLD, "0.12.1"])
@pytest.mark.thorough
def test_the_whole_built_in_suite_passes_its_checks(workspace, version):
    found = workspace.json("run", version, "--rounds", 1)
    statuses = [point["status"] for point in found["points"]]
    assert [point for point in found["points"] if point["status"] == "failed"] == []
    assert statuses.count("measured") >= 0.95 * len(statuses) > 100
    assert len({study["study"] for study in found["studies"]}) == 5
    values = {point["name"]: point["value"] for point in found["points"]}
    for variants in (study["variants"] for study in found["studies"]):
        measured = [values[variant["name"]] for variant in variants]
        assert variants[-1]["ratio"] == pytest.approx(max(measured) / min(measured))


@pytest.mark.thorough
def test_each_side_checks_a_workload_in_its_rehearsal_and_first_pair_and_a_wrong_result_fails(workspace):
    suite = """
        import jax
        from jaxperf.probe.harness import Timed
        from jaxperf.workloads.workload import Workload
        from jaxperf.workloads.workload import close_to

        class Right(Timed):
            def workload(self):
                return Workload(int, (), lambda _: print(jax.__version__, file=open(__file__ + ".checks", "a")))

        class WrongOnHead(Timed):
            def workload(self):
                return Workload(lambda: jax.__version_info__[2], (), close_to(8))
    """
    workspace.write("b.py", suite)
    rows = workspace.results("0.4.8", "0.4.9", "--suite", "b.py", "--threshold", 3, "--in-place", code=2)
    assert rows["b.WrongOnHead.time_call"]["verdict"] == "failed"
    assert rows["b.Right.time_call"]["pairs"] >= 3
    assert sorted((workspace.path / "b.py.checks").read_text().split()) == ["0.4.8"] * 2 + ["0.4.9"] * 2
