import ast

import pytest

from jaxperf.errors import JaxperfError
from jaxperf.measure.discovery import Listing, select
from jaxperf.measure.forms import form_of
from jaxperf.measure.suite import Case, open_suite
from jaxperf.records.model import BenchmarkInfo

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
    ],
)
def test_a_file_is_recognised(form, source):
    assert form_of(ast.parse(source)) == form


def test_opening_a_suite_runs_nothing(workspace):
    file = workspace.write("a.py", f"open({str(workspace.path / 'ran')!r}, 'w')")
    assert len(open_suite(file).cases) == 3
    assert not (workspace.path / "ran").exists()


def test_a_bom_and_crlf_do_not_change_the_version(workspace):
    plain = open_suite(workspace.write("a.py", b"def run():\n    return 1\n")).cases[0].info
    windows = open_suite(workspace.write("a.py", b"\xef\xbb\xbfdef run():\r\n    return 1\r\n")).cases[0].info
    assert plain.version == windows.version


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
