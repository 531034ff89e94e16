"""A marker is planted in every input that can hold a secret, and sought in every output."""

import json
import shutil
from dataclasses import replace

import pytest
from conftest import REPOSITORY, leaks, make_wheel

from jaxperf.asv_plugin.adopted import read_own_results
from jaxperf.asv_plugin.export import prepare_for_asv_publish
from jaxperf.dashboard.site import write_site
from jaxperf.errors import JaxperfError
from jaxperf.history.series import load_history
from jaxperf.options import Options
from jaxperf.privacy import Scrubber, shown_arguments, shown_settings
from jaxperf.records import diagnoses, store
from jaxperf.records.legacy import same_code, shown_diagnosis
from jaxperf.records.masking import masked_benchmarks
from jaxperf.records.model import BenchmarkInfo

FROZEN = REPOSITORY / "tests/frozen/private-values"
PRIVATE = ("--env", "DB=user:hunter2@db", "--", "--wandb-api-key", "FAKE123")
SCRIPT = ("--suite", "train.py", "--max-pairs", 6)


@pytest.fixture
def project(workspace):
    shutil.copy(FROZEN / "train.py", workspace.path)
    return workspace


@pytest.mark.parametrize(
    ("typed", "allowed", "shown"),
    [
        ("--key abc --steps 100 data.csv", [], "--key *** --steps 100 ***"),
        ("--key=abc -pabc -n 1024 -v", [], "--key=*** -p*** -n 1024 -v"),
        ("--pin 4821 --token 1 --lr 3e-4", [], "--pin *** --token *** --lr 3e-4"),
        ("--mode fast --key abc", ["mode"], "--mode fast --key ***"),
        ("--mode=fast abc", ["mode"], "--mode=fast ***"),
        ("fast --data /home/me/x.csv", ["all"], "fast --data x.csv"),
    ],
)
def test_an_argument_is_shown_only_if_it_is_harmless_or_allowed(typed, allowed, shown):
    assert shown_arguments(typed.split(), allowed) == shown.split()
    assert shown_arguments(shown.split(), allowed) == shown.split()


def test_a_variable_is_shown_only_if_it_is_harmless_or_allowed():
    typed = {
        "XLA_FLAGS": "--a=b",
        "JAX_API_KEY": "k",
        "JAX_LOGIN": "me",
        "DB": "x",
        "MODE": "fast",
        "N": "64",
        "DEBUG": "True",
    }
    assert shown_settings(typed, ["MODE"]) == typed | {"JAX_API_KEY": "***", "JAX_LOGIN": "***", "DB": "***"}


def test_only_whole_words_are_scrubbed():
    scrub = Scrubber(["fast", "me:swordfish@db"])
    assert scrub("mode fast is faster; bad password swordfish") == "mode *** is faster; bad password ***"


@pytest.mark.parametrize("copied", [{"env": {"DB": "***"}}, {"script_args": ["--key=***"]}])
def test_a_copied_placeholder_is_refused(copied):
    with pytest.raises(JaxperfError, match="Put the real one"):
        Options(**copied)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (("compare", "0.4.29", "0.4.31", "--markdown", "report.md", "--head-env", "DB=me:s3cret9@db"), 2),
        pytest.param(
            ("compare", "0.4.30", "0.4.31", "--markdown", "report.md"), 1, marks=pytest.mark.thorough
        ),
        (("explain", "0.4.29"), 2),
    ],
    ids=["a side fails", "both print", "nothing runs"],
)
def test_what_a_script_says_of_a_private_value_is_repeated_nowhere(project, command, code):
    done = project.run(*command, *SCRIPT, "-b", "remaining", "--json", "answer.json", *PRIVATE, code=code)
    assert not leaks(project.path, done)
    assert "***" in done.stdout + done.stderr
    if "--head-env" in command:
        assert "DB *** -> *** (another)" in done.stdout
        assert not leaks(project.path, project.run("export", "--out", "exported"))


@pytest.mark.parametrize(
    ("source", "stored"),
    [
        ("raise ConnectionError('cannot log in with hunter2')", "ConnectionError (b.py, line 2)"),
        ("sys.exit('hunter2')", "it called sys.exit(...) (b.py, line 2)"),
        ("print('hunter2', flush=True); os._exit(3)", "its process exited with status 3"),
    ],
)
def test_a_programs_own_words_go_to_the_terminal_only(workspace, elsewhere, source, stored):
    (elsewhere / "secret").write_text("hunter2")
    secret = f"open({str(elsewhere / 'secret')!r}).read()"
    workspace.write("b.py", "import os, sys\n" + source.replace("hunter2'", "' + " + secret))
    done = workspace.run("run", "0.4.31", "--suite", "b.py", "--rounds", 1, "--json", "answer.json", code=2)
    workspace.run("publish")
    assert "hunter2" in done.stderr
    assert not leaks(workspace.path)
    assert stored in (workspace.path / "answer.json").read_text()


def test_a_hidden_value_is_masked_in_names_also_if_only_the_shell_has_it(workspace):
    source = """
        import os
        def track_get(key): return len(key)
        track_get.params = [os.environ["GIVEN"], os.environ["MY_GH_PAT"], "plain"]
    """
    workspace.write("b.py", source)
    words = ("run", "0.4.31", "--suite", "b.py", "--rounds", 1, "--env", "GIVEN=FAKE123-x")
    done = workspace.run(*words, "--json", "answer.json", env={"MY_GH_PAT": "hunter2"})
    assert not leaks(workspace.path, done, workspace.run("publish"))
    [series] = load_history(workspace.path / ".asv/results")
    values = {name: curve.points["0.4.31"].value for name, curve in series.curves.items()}
    assert values == {"b.track_get('***')": 9, "b.track_get('***' #2)": 7, "b.track_get('plain')": 5}


def test_an_old_record_loses_a_hidden_value_in_a_name_and_a_programs_message(workspace):
    assert leaks(FROZEN / "in-names")
    done = workspace.run("publish", "--results", FROZEN / "in-names", "--out", "site")
    assert not leaks(workspace.path, done)
    curves = [curve for series in load_history(FROZEN / "in-names") for curve in series.curves.values()]
    assert {curve.benchmark.name for curve in curves} == {
        "b.track_get('***')",
        "b.track_get('plain')",
        "b.track_login",
    }
    assert {curve.points["0.4.31"].reason for curve in curves} == {"", "ConnectionError (b.py, line 4)"}


def test_a_file_keeps_its_name_when_an_argument_spells_it():
    info = BenchmarkInfo("train.total", "seconds", "1", source="def train(): ...")
    assert masked_benchmarks([info], Scrubber(["train", "total"])) == [info]


@pytest.mark.thorough
def test_a_history_keeps_hidden_values_apart_and_publishes_none(project, tmp_path_factory):
    wheel = make_wheel(tmp_path_factory.mktemp("s3cret9"), "jaxperflib", "1", {"jaxperflib.py": ""})
    sweep = ("run", "0.4.29,0.4.30", *SCRIPT, "--rounds", 1, "--confirm-budget", 0, "-b", "memory")
    printed = [
        project.run(
            *sweep, "--with", f"jaxperflib @ {wheel.as_uri()}", *PRIVATE, env={"HF_TOKEN": "s3cret9x"}
        ),
        project.run(*sweep, *PRIVATE),
        project.run(*sweep, *PRIVATE[:-1], "FAKE1234"),
        project.run(*sweep, "--env", "DB=user:hunter22@db", *PRIVATE[2:]),
        project.run(*sweep, *PRIVATE),
        project.run("publish"),
    ]
    assert len(load_history(project.path / ".asv/results")) == 4
    assert not leaks(project.path, *printed)

    project.run(*sweep, "--again", "--public", "DB", *PRIVATE)
    names = [series.name for series in load_history(project.path / ".asv/results")]
    assert len(names) == 4
    assert sum("DB=user:hunter2@db" in name for name in names) == 1


@pytest.mark.parametrize("format", [1, 2])
def test_an_old_history_is_published_whole_without_its_private_values(workspace, format):
    assert leaks(FROZEN / f"format-{format}")
    done = workspace.run("publish", "--results", FROZEN / f"format-{format}", "--out", "site")
    assert not leaks(workspace.path, done)
    [series] = load_history(FROZEN / f"format-{format}")
    curve = series.curves["train.remaining"]
    assert [point.status for point in curve.points.values()] == ["failed", "measured", "measured"]
    assert [(step.after, bool(step.diagnosis)) for step in curve.steps] == [("0.4.31", format == 2)]


def test_an_old_history_stays_and_its_export_loses_the_private_name(project):
    results = project.path / "results"
    shutil.copytree(FROZEN / "format-2", results / "records")
    row = '{"version": 2, "commit_hash": "0", "env_name": "jaxperf", "params": {"machine": "two"}'
    stale = "results/two DB=user:hunter2@db"
    project.write(f"{stale}/machine.json", '{"machine": "two", "version": 1}')
    project.write(
        f"{stale}/00000000-jaxperf.json",
        row + ', "result_columns": ["result", "params"], "results": {"a": [[1], []]}}',
    )
    more = ("--rounds", 1, "--machine", "two", "--results", results, "-b", "remaining")
    project.run("run", "0.4.33", *SCRIPT, *more, *PRIVATE)
    measured = sorted(series.curves["train.remaining"].measured for series in load_history(results))
    assert measured == [["0.4.30", "0.4.31"], ["0.4.33"]]
    assert not (project.path / stale).exists()


WITH_A_KEY = """
    def track_size(path):
        '''Reads /home/s3cret9/a.csv from https://me:hunter2@host/a.'''
        return len("FAKE123")
    track_size.params = ["/home/s3cret9/a.csv"]
"""


def test_source_is_stored_and_published_only_when_asked_for_and_its_curve_goes_on(workspace):
    file = workspace.write("b.py", WITH_A_KEY)
    sweep = ("run", "0.4.31", "--suite", "b.py", "--rounds", 1)
    workspace.run(*sweep)
    workspace.run("publish")
    assert leaks(workspace.path) == [file]

    workspace.write("b.py", WITH_A_KEY.replace('3")', '3")  # Only a comment is new.'))
    workspace.run(*sweep, "--again", "--public", "source")
    [series] = load_history(workspace.path / ".asv/results")
    curve = series.curves["b.track_size('a.csv')"]
    assert "FAKE123" in curve.benchmark.source
    assert not curve.earlier


def older_record(**fields):
    """A record of format 3 with a key in its source."""
    record = store.load(next((REPOSITORY / "tests/frozen/format-3").glob("*-confirmation-*")))
    benchmarks = tuple(replace(info, source="KEY = 'FAKE123'") for info in record.benchmarks)
    return replace(record, benchmarks=benchmarks, **fields)


def test_the_source_in_a_stored_record_reaches_no_page_and_no_export(workspace, tmp_path_factory):
    results = tmp_path_factory.mktemp("results")
    store.save(older_record(kind="sweep"), results)
    store.save(older_record(kind="comparison"), results)
    assert leaks(results)
    workspace.run("publish", "--results", results, "--out", "site")
    workspace.run("export", "--results", results, "--out", "exported")
    assert not leaks(workspace.path)
    [series] = load_history(results)
    stored = older_record().benchmarks[0]
    assert same_code(series.curves[stored.name].benchmark, store.now(), stored)


def test_an_older_export_loses_its_source_before_asv_publishes_it(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    record = older_record(kind="sweep")
    path = store.save(record, workspace.path / ".asv/results")
    info = record.benchmarks[0]
    entry = {"name": info.function, "code": info.source, "type": info.type, "unit": info.unit}
    entry |= {"version": info.version, "param_names": [], "params": []}
    workspace.write(".asv/results/benchmarks.json", json.dumps({"version": 2, info.function: entry}))
    prepare_for_asv_publish()
    assert leaks(workspace.path) == [path]


@pytest.mark.parametrize(("constant", "is_shown"), [("483920177", False), ("30000", True)])
def test_an_older_reproducer_is_held_back_if_a_constant_may_be_private(constant, is_shown):
    record = older_record()
    file = diagnoses.Reproduction(f"lax.bitwise_xor(x0, np.int32({constant}))", False, "0.4.33", 9.0)
    found = diagnoses.Diagnosis(record.series, "b", "1", "1", "2", "", record.machine, reproduction=file)
    assert (shown_diagnosis(found, ["--suite", "b.py"]).reproduction == file) == is_shown
    assert shown_diagnosis(found, []) == found


@pytest.mark.parametrize(
    ("statement", "shown"),
    [
        ('log_in("FAKE123")', 'log_in("***")'),
        ("load('/home/me/x', 'sk-FAKE12", "load('x', '***"),
        ("einsum('ij,jk->ik', p['w1'], x)", "einsum('ij,jk->ik', p['w1'], x)"),
    ],
)
def test_a_statements_name_holds_no_quoted_key(statement, shown):
    info = BenchmarkInfo("n.timeit", "seconds", "1", param_names=("statement",), params=(statement,))
    assert masked_benchmarks([info], Scrubber(()))[0].params == (shown,)


def test_an_adopted_result_shows_no_path_no_hidden_value_and_no_source(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    workspace.git("init", "-b", "main")
    workspace.git("commit", "--allow-empty", "-m", "Start")
    commit = workspace.git("rev-parse", "HEAD")
    entry = {"name": "b.track_a", "code": "FAKE123", "type": "track", "unit": "unit", "version": "1"}
    listing = {"version": 2, "b.track_a": entry | {"param_names": [], "params": []}}
    workspace.write("results/benchmarks.json", json.dumps(listing))
    for folder, python in (("one", "/home/s3cret9/one/bin/python3"), ("two", "3.11")):
        name = f"existing-py_home_s3cret9_{folder}_bin_python3-DBhunter2"
        header = {"version": 2, "commit_hash": commit, "env_name": name, "params": {"machine": "m"}}
        header |= {"python": python, "env_vars": {"DB": "hunter2"}}
        rows = {"result_columns": ["result", "params", "version"], "results": {"b.track_a": [[1], [], "1"]}}
        workspace.write(f"results/m/{commit[:8]}-{name}.json", json.dumps(header | rows))
    history = read_own_results(workspace.path / "results", "main")
    name = "m asv existing-pypython3-DB***"
    assert [series.name for series in history] == [name, f"{name} #2"]
    write_site(history, site := workspace.path / "site")
    assert not leaks(site)
