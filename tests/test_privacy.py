"""A marker is planted in every input that can hold a secret, and sought in every output."""

import gzip
import shutil

import pytest
from conftest import REPOSITORY, make_wheel

from jaxperf.errors import JaxperfError
from jaxperf.options import Options
from jaxperf.privacy import Scrubber, shown_arguments, shown_settings
from jaxperf.records.history import load_history

FROZEN = REPOSITORY / "tests/frozen/private-values"
MARKERS = ("hunter2", "FAKE123", "s3cret9")
PRIVATE = ("--env", "DB=user:hunter2@db", "--", "--wandb-api-key", "FAKE123")
SCRIPT = ("--suite", "train.py", "--max-pairs", 6)


def leaks(folder, *printed):
    def texts():
        yield from (("printed", done.stdout + done.stderr) for done in printed)
        for path in folder.rglob("*"):
            content = path.read_bytes() if path.is_file() else b""
            content = gzip.decompress(content) if path.suffix == ".gz" else content
            yield path, f"{path.relative_to(folder)} {content.decode(errors='replace')}"

    return [place for place, text in texts() if any(marker in text for marker in MARKERS)]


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
    typed = {"XLA_FLAGS": "--a=b", "JAX_API_KEY": "k", "DB": "x", "MODE": "fast", "N": "64", "DEBUG": "True"}
    assert shown_settings(typed, ["MODE"]) == typed | {"JAX_API_KEY": "***", "DB": "***"}


def test_only_whole_words_are_scrubbed():
    scrub = Scrubber(["fast", "me:swordfish@db"])
    assert scrub("mode fast is faster; bad password swordfish") == "mode *** is faster; bad password ***"


@pytest.mark.parametrize("copied", [{"env": {"DB": "***"}}, {"script_args": ["--key=***"]}])
def test_a_copied_placeholder_is_refused(copied):
    with pytest.raises(JaxperfError, match="Put the real one"):
        Options(**copied)


@pytest.mark.parametrize(
    "command",
    [
        ("compare", "0.4.29", "0.4.31", "--markdown", "report.md", "--head-env", "DB=me:s3cret9@db"),
        pytest.param(("compare", "0.4.30", "0.4.31", "--markdown", "report.md"), marks=pytest.mark.thorough),
        ("bisect", "0.4.29", "0.4.31"),
        pytest.param(("explain", "0.4.30", "0.4.31"), marks=pytest.mark.thorough),
        ("explain", "0.4.29"),
        ("reduce", "0.4.29", "0.4.31"),
        pytest.param(("reduce", "0.4.30", "0.4.31"), marks=pytest.mark.thorough),
        ("tune", "0.4.29"),
    ],
    ids=lambda command: " ".join(command[:3]),
)
def test_no_command_repeats_a_private_value(project, command):
    done = project.run(*command, *SCRIPT, "-b", "remaining", "--json", "answer.json", *PRIVATE, code=None)
    assert not leaks(project.path, done)
    assert "***" in done.stdout + done.stderr
    if "--head-env" in command:
        assert "DB *** -> *** (another)" in done.stdout
        assert not leaks(project.path, project.run("export", "--out", "exported"))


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


def test_an_old_history_goes_on_and_its_export_loses_the_private_name(project):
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
    [series] = load_history(results)
    assert series.curves["train.remaining"].measured == ["0.4.30", "0.4.31", "0.4.33"]
    assert not (project.path / stale).exists()
