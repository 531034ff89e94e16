"""Which form a file is read as. Nothing here runs a benchmark."""

import json

import pytest

from jaxperf.errors import JaxperfError
from jaxperf.records.model import BenchmarkInfo
from jaxperf.suites.case import Case, Listing
from jaxperf.suites.footprint import Footprint
from jaxperf.suites.inputs import Inputs
from jaxperf.suites.listing import list_cases
from jaxperf.suites.selection import select, without_unmatched_files
from jaxperf.suites.suite import open_suite

MAIN = "\nif __name__ == '__main__':\n    "


@pytest.mark.parametrize(
    ("form", "source"),
    [
        ("asv", "def time_a(): pass"),
        ("asv", "def time_a(): pass" + MAIN + "time_a()"),
        ("asv", "class A:\n    params = [1]\n    def setup(self, n): pass\n    def time_a(self, n): pass"),
        ("asv", "def track_a(n): pass\ntrack_a.params = [1]"),
        ("asv", "def setup(): pass\ndef run(): pass\ndef peakmem_a(): pass"),
        ("asv", "from jaxperf.probe.harness import Timed\nclass A(Timed): pass"),
        ("run", "def run(): pass"),
        ("run", "def setup(): pass\nrun = jit(f)"),
        ("run", "def setup(): pass\ndef run(x): pass" + MAIN + "run(*setup())"),
        ("script", "print(1)"),
        ("script", "def run(): pass\nrun()"),
        ("script", "def run(args): pass" + MAIN + "run(parse())"),
        ("script", "run = jit(f)\nfor i in range(9): run(i)"),
        ("script", "def time_it(f): pass" + MAIN + "time_it(g)"),
        ("script", "params = [1.0, 2.0]\ndef time_it(f): pass" + MAIN + "time_it(g)"),
        ("script", "def mem_usage(): pass\nprint(mem_usage())"),
        ("script", "def mem_usage(): pass\ndef main(): mem_usage()" + MAIN + "main()"),
        (
            "script",
            "class H:\n    def time_step(self): pass\n    def solve(self): self.time_step()"
            + MAIN
            + "H().solve()",
        ),
        ("script", "class H:\n    def time_step(self): pass\n    def solve(self): pass\nH().solve()"),
        ("script", "def time_step(): pass\ndef solve(dt): sleep(dt)" + MAIN + "solve(time_step())"),
        (
            "asv",
            "class A:\n    def setup(self): self.time_a()\n    def time_a(self): f()" + MAIN + "A().time_a()",
        ),
        ("script", "def run(): pass\ndef evaluate(): sleep(1)" + MAIN + "run(); evaluate()"),
        ("script", "def run(): pass" + MAIN + "run(); jnp.linalg.inv(x)"),
        ("run", "def run(): pass\ndef main(): print(jnp.sum(run()), time.time())" + MAIN + "main()"),
        ("run", "import timeit\ndef run(): pass" + MAIN + "print(timeit.timeit(run))"),
        ("timeit", "import timeit\nprint(timeit.timeit('1'))"),
        ("timeit", "from timeit import repeat as again\nagain('1')"),
        ("script", "from timeit import default_timer\nprint(default_timer())"),
        ("pytest", "def test_a(benchmark): benchmark(f)"),
        ("pytest", "import pytest\nclass TestA:\n    def test_a(self): pass" + MAIN + "pytest.main()"),
        ("script", "def test(model): pass\ntest(1)"),
        ("gbench", "import google_benchmark as g\n@g.register\ndef time_a(state): pass"),
        ("notebook", "x = 1\n%timeit x"),
        ("notebook", "x = 1\nget_ipython().run_line_magic('timeit', 'x')"),
        ("script", "text = '''\n%timeit x\n'''"),
    ],
)
def test_a_file_is_recognised(workspace, form, source):
    assert forms(workspace.write("a.py", source.encode())) == [form]


def forms(location):
    return [entry.address["form"] for entry in open_suite(location).entries]


def case_of(file, row=None, *imported):
    suite, footprint = open_suite(file), Footprint()
    footprint.add(("code", str(path), None) for path in imported)
    case = list_cases(suite, lambda entry: [{"rows": [row]}]).cases[0]
    return Inputs(footprint, suite.entries[0], suite.root, {}, (), set()).keyed(
        case, row or suite.entries[0].rows[0], True
    )


@pytest.mark.parametrize(
    ("name", "counts"), [("DATA_PATH", True), ("DATAPATH", True), ("PATH", False), ("MANPATH", False)]
)
def test_a_variable_that_ends_in_path_is_an_input_unless_it_is_the_hosts(workspace, name, counts):
    suite, footprint = open_suite(workspace.write("a.py", "def run(): pass")), Footprint()
    footprint.add([("variable", name, None)])
    entry, case = suite.entries[0], list_cases(suite).cases[0]
    small, large = (
        Inputs(footprint, entry, suite.root, {name: value}, (), set()).keyed(case, entry.rows[0], True)
        for value in ("/small", "/large")
    )
    assert (name in footprint.variables, small.key != large.key) == (counts, counts)
    assert bool(small.info.data) == counts


def test_a_second_reading_is_named_with_its_flag(workspace):
    suite = open_suite(workspace.write("a.py", "def run(): pass" + MAIN + "run(); train()"))
    assert suite.remarks() == [
        "Reading a.py as a plain script. It could also be a file with run() (--form run)."
    ]


def test_a_folder_mixes_forms_and_times_plain_tests_only_for_want_of_benchmarks(workspace):
    workspace.write("test_plain.py", "def test_a(): pass")
    workspace.write("script.py", "print(1)")
    assert forms(workspace.path) == ["pytest"]
    for name, text in {"a.py": "def time_a(): pass", "b.py": "def run(): pass", "c.py": "%timeit 1"}.items():
        workspace.write(name, text)
    assert forms(workspace.path) == ["asv", "run", "notebook"]


def test_opening_a_suite_runs_nothing(workspace):
    file = workspace.write("a.py", f"open({str(workspace.path / 'ran')!r}, 'w')")
    assert len(list_cases(open_suite(file), lambda entry: [{"rows": []}]).cases) == 5
    assert not (workspace.path / "ran").exists()


def test_a_bom_and_crlf_do_not_change_the_version(workspace):
    plain = case_of(workspace.write("a.py", b"def run():\n    return 1\n")).info
    windows = case_of(workspace.write("a.py", b"\xef\xbb\xbfdef run():\r\n    return 1\r\n")).info
    assert plain.version == windows.version


def test_the_code_of_a_benchmark_includes_what_it_imports_but_no_comments(workspace):
    file = workspace.write("a.py", "def run():\n    from pkg import model")
    keys = []
    for sizes in ("N = 1", "N = 1  # small", "N = 2"):
        keys.append(case_of(file, None, workspace.write("pkg/model.py", sizes)).key)
    assert keys[0] == keys[1] != keys[2]


def test_an_asv_benchmark_changes_with_its_constants_and_not_with_its_neighbours(workspace):
    row = {"function": "a.A.time_a", "version": "1", "row": {"owner": "A", "attribute": "time_a"}}
    text = "N = {}\ndef size(): return N\nclass A:\n    params = {}\n    def time_a(self, p): size()\n{}"
    edits = [(1, [1], ""), (1, [1, 2], "    def time_b(self, p): pass\nM = 2"), (2, [1], "")]
    inputs = [
        case_of(workspace.write("a.py", text.format(*edit).encode()), row).info.inputs for edit in edits
    ]
    assert inputs[0] == inputs[1] != inputs[2]


@pytest.mark.parametrize(
    "helper",
    [
        "N = {}\ndef size(n=N): return n",
        "N = {}\n@partial(jax.jit, donate_argnums=N)\ndef size(): pass",
        "if True:\n    N = {}\ndef size(): return N",
        "N = 1\nN += {}\ndef size(): return N",
    ],
)
def test_an_asv_benchmark_changes_with_a_constant_however_a_helper_gets_it(workspace, helper):
    row = {"function": "a.time_a", "version": "1", "row": {"owner": None, "attribute": "time_a"}}
    text = helper + "\ndef time_a(): size()\nif __name__ == '__main__':\n    N = {}"
    inputs = [
        case_of(workspace.write("a.py", text.format(*edit).encode()), row).info.inputs
        for edit in [(1, 1), (1, 2), (2, 1)]
    ]
    assert inputs[0] == inputs[1] != inputs[2]


def notebook(*cells, language="python"):
    code = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": c}
        for c in cells
    ]
    metadata = {"kernelspec": {"name": language, "display_name": language, "language": language}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": code}).encode()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("%pip install -q 'jax[cpu]==0.4.1' flax 'optax>=0.1'", "add --with flax --with 'optax>=0.1'"),
        ("!{sys.executable} -m pip install \\\n  -r needs.txt > /dev/null", "add -r needs.txt"),
        ("if colab:\n    !uv pip install jaxlib", "under test."),
        ("%%bash\npip install chex", "add --with chex"),
        ("subprocess.run([sys.executable, '-m', 'pip', 'install', 'chex'])", "add --with chex"),
        ("%conda install -c conda-forge scipy", "add --with scipy"),
    ],
)
def test_a_notebook_installs_nothing_and_says_what_would_supply_it(workspace, line, advice):
    suite = open_suite(workspace.write("a.ipynb", notebook(line, "%timeit 1")))
    assert suite.remarks()[1].endswith(advice)
    assert "install" not in str(suite.entries[0].address["content"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (notebook("x = 1")[:-9], "damaged"),
        (b"{}", "damaged"),
        (notebook("x <- 1", language="R"), "notebook for R"),
        (notebook(), "no code"),
        (notebook("x = 1").replace(b'"code"', b'"Code"'), "unknown type 'Code'"),
        (notebook("x = 1").decode().encode("utf-16"), "UTF-8"),
    ],
    ids=range(6),
)
def test_a_notebook_that_cannot_run_is_refused_with_its_cause(workspace, content, message):
    with pytest.raises(JaxperfError, match=message):
        open_suite(workspace.write("a.ipynb", content))


@pytest.mark.parametrize(
    ("content", "location", "message"),
    [
        (b"def run(:", "a.py", "line 1"),
        ("x = 1".encode("utf-16"), "a.py", "UTF-8"),
        (b"#" * 1_000_001, "a.py", "over 1 MB"),
        (b"", "a.py", "no code"),
        (b"x = 1", "a.py:step", "does not define 'step'"),
        (b"x = 1", "b.py", "no file or folder"),
        (b"x = 1", ".", "name its file"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_with_its_cause(workspace, content, location, message):
    workspace.write("a.py", content)
    with pytest.raises(JaxperfError, match=message):
        open_suite(workspace.path / location)


def chosen(pattern):
    infos = [BenchmarkInfo("rows.Iterate.time_call", "s", "1", params=(name,)) for name in ("'a'", "'ab'")]
    listing = Listing([Case(info) for info in (*infos, BenchmarkInfo("loops.Scan.time_call", "s", "1"))])
    return [case.name for case in select(listing, [pattern]).cases]


def test_a_filter_is_a_regex_or_a_name_as_printed():
    assert len(chosen("^rows")) == 2
    for pattern in ("rows.Iterate.time_call('a')", "time_call('a')", "time_call('a'"):
        assert chosen(pattern) == ["rows.Iterate.time_call('a')"]


@pytest.mark.parametrize(
    ("pattern", "message"), [("*rows", "regular expression"), ("scann", "Nearest: loops.Scan")]
)
def test_a_bad_filter_gets_help(pattern, message):
    with pytest.raises(JaxperfError, match=message):
        chosen(pattern)


def test_a_filter_for_compiled_rows_keeps_every_file_although_it_also_names_one(workspace):
    for name in ("kernels.py", "model.py"):
        workspace.write(name, "def run(): pass")
    suite = open_suite(workspace.path).to_compile()
    assert without_unmatched_files(suite, ["kernels"]).entries == suite.entries


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        ("matmul", ["base", "matmul", "models", "sparse_matmul"]),
        ("matmul.*", ["base", "matmul", "models", "sparse_matmul"]),
        ("matmul.Square", ["matmul", "sparse_matmul"]),
        ("models.Large.time_matmul", ["models"]),
    ],
)
def test_a_filter_that_names_one_file_keeps_the_others_whose_rows_it_may_match(workspace, pattern, kept):
    workspace.write("base.py", "class Base:\n    def time_matmul(self): pass")
    workspace.write("models.py", "from .base import Base\nclass Large(Base): pass")
    for name in ("matmul.py", "sparse_matmul.py"):
        workspace.write(name, "class Square:\n    def time_it(self): pass")
    suite = without_unmatched_files(open_suite(workspace.path), [pattern])
    assert [entry.source.path.stem for entry in suite.entries] == kept


def test_a_filter_that_names_one_file_leaves_out_a_program_that_must_run_to_be_listed(workspace):
    workspace.write("quick.py", "def run(): pass")
    workspace.write("slow.py", "import timeit\ntimeit.timeit('1')")
    suite = open_suite(workspace.path)
    assert len(suite.entries) == 2
    assert without_unmatched_files(suite, ["quick"]).entries == suite.entries[:1]
