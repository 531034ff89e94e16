import pytest
from markdown_it import MarkdownIt

from jaxperf.cli import markdown
from jaxperf.cli.accepted import read_accepted
from jaxperf.cli.arguments import options_from
from jaxperf.cli.compare import exit_code
from jaxperf.cli.console import plain
from jaxperf.cli.help import COMMANDS
from jaxperf.cli.main import _parser
from jaxperf.cli.run import _EMPTY, _joined
from jaxperf.errors import JaxperfError
from jaxperf.privacy import shown_settings
from jaxperf.project import find_project
from jaxperf.records.model import Result
from jaxperf.redact import public
from jaxperf.units import format_value, is_rate


@pytest.mark.parametrize(
    ("verdicts", "strict", "code"),
    [
        ("same faster unsure skipped", False, 0),
        ("same unsure", True, 1),
        ("slower failed", False, 1),
        ("same failed", False, 2),
        ("skipped", False, 2),
        ("", False, 2),
    ],
)
def test_exit_codes(verdicts, strict, code):
    assert exit_code([Result("a", verdict, "seconds") for verdict in verdicts.split()], strict) == code


@pytest.mark.parametrize(
    ("verdict", "accepted", "codes"),
    [("slower", True, [0, 0]), ("slower", False, [1, 1]), ("slower", None, [0, 1]), ("unsure", True, [0, 0])],
)
def test_a_tolerated_slowdown_fails_once_it_is_shown_to_go_beyond_its_ratio(verdict, accepted, codes):
    result = Result("a", verdict, "seconds", 1.5, tolerated=1.5, accepted=accepted)
    assert [exit_code([result], strict) for strict in (False, True)] == codes


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf# known\r\na('x', 2)  1.5x # why\r\n",
        b"{\"a('x', 2)\": 1.5}",
        "a('x', 2) = 1.5".encode("utf-16"),
    ],
)
def test_accept_files_as_people_write_them(workspace, content):
    assert read_accepted(workspace.write("accept", content)) == {"a('x', 2)": 1.5}


@pytest.mark.parametrize("name", ["a.bm #2", "a.jit(step #2)", "a.timeit(line 58 #8)"])
def test_a_name_in_an_accept_file_may_hold_a_hash(workspace, name):
    assert read_accepted(workspace.write("accept", f"{name} 1.5 #123 made it 2")) == {name: 1.5}


@pytest.mark.parametrize("content", ["a", "a # slower by 2", "a 1,5", "a 0.5", '{"a": "2"}', "{"])
def test_a_bad_accept_file_is_refused(workspace, content):
    with pytest.raises(JaxperfError, match="accept"):
        read_accepted(workspace.write("accept", content))


@pytest.mark.parametrize("text", ["<img src=x>", "a|b", "a\\|b", "`` ` [x](y)", "x\n\n# title", "**x** `"])
def test_users_text_stays_text_in_markdown(text):
    table = markdown.results_table([Result(text, "same", text, base=1.0, notes=(text,))])
    html = MarkdownIt("commonmark").enable("table").render(table + "\n\n" + markdown.block(f"```\n{text}"))
    assert html.count("<td>") == 6
    assert not any(tag in html for tag in ("<img", "<a ", "<h1", "<strong"))


def test_a_benchmark_that_only_head_skips_fails_a_strict_gate():
    results = [Result("a", "same", "seconds"), Result("b", "skipped", "seconds", lost=True)]
    assert [exit_code(results, strict) for strict in (False, True)] == [0, 1]


def test_a_run_that_the_time_limit_cut_short_does_not_pass():
    assert exit_code([Result("a", "same", "seconds"), Result("b", "unsure", "seconds")], False, True) == 2


@pytest.mark.parametrize(
    "result",
    [
        Result("a", "slower", "items/s", 0.25, higher_is_better=True),
        Result("a", "slower", "seconds", 1.5, basis="bound"),
    ],
)
def test_accepting_a_doubling_accepts_neither_a_quartered_rate_nor_a_hang(result):
    assert exit_code([result], False) == 1


@pytest.mark.parametrize(
    "unit", ["samples/s", "it / sec", "tokens per second", "GFLOPS", "Hz", "GB/s", "qps"]
)
def test_a_rate_is_better_when_higher(unit):
    assert is_rate(unit)


@pytest.mark.parametrize(
    "unit", ["seconds", "s/step", "ms/sample", "bytes", "count", "flops", "steps", "ops"]
)
def test_other_units_are_better_when_lower(unit):
    assert not is_rate(unit)


def test_users_text_cannot_drive_the_terminal():
    assert plain("\x1b[2J[bold]x").plain == "?[2J[bold]x"


def test_stored_text_holds_no_paths_addresses_or_secrets():
    assert (
        public("see /srv/me/lib/x.py at https://u:p@example.invalid/simple, 1/2")
        == "see x.py at <address> 1/2"
    )
    assert shown_settings({"HF_TOKEN": "abc", "A": "1"}) == {"HF_TOKEN": "***", "A": "1"}


def test_units_suit_the_value():
    shown = [
        format_value(*pair)
        for pair in ((0.9999, "seconds"), (2.5e-6, "seconds"), (3e8, "bytes"), (1791, "count"))
    ]
    assert shown == ["1 s", "2.5 µs", "300 MB", "1,791"]


def test_a_configuration_may_have_a_bom_and_comments(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    workspace.write(
        "asv.conf.json", '\ufeff{ // ours\r\n"plugins": [".jaxperf.asv_plugin"], "results_dir": "ré s",}'
    )
    assert str(find_project().results) == "ré s"
    workspace.write("asv.conf.json", '{"plugins": ')
    with pytest.raises(JaxperfError, match="not valid JSON"):
        find_project()


def test_the_settings_file_and_the_option_both_make_paths_writable(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    workspace.write("jaxperf.toml", 'writable = ["logs"]')
    args = _parser("run").parse_args(["run", "0.4.31", "--device", "cpu", "--writable", "data"])
    args.script_args = []
    assert options_from(args).writable == ("logs", "data")


def test_the_json_of_a_run_lists_what_each_axis_left_out():
    commits = _EMPTY | {"package": "mine", "left_out": {"abc": "broken"}, "open": ["a"]}
    releases = _EMPTY | {"package": "jax", "left_out": {"0.4.31": "no wheel"}, "open": ["b"]}
    assert _joined(commits, releases) == commits | {
        "left_out": {"abc": "broken", "0.4.31": "no wheel"},
        "open": ["a", "b"],
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_help_starts_with_examples_that_the_command_accepts(name):
    parser = _parser(name)
    assert parser.format_help().startswith("examples:\n  jaxperf compare")
    for words in COMMANDS[name].examples:
        assert parser.parse_args(words.split()).command == name
