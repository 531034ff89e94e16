"""pytest tests. pytest collects them and runs their fixtures, and `pytest_timing.py` times them."""

import ast
import io
import os
import re
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from jaxperf.probe import failures, programs
from jaxperf.probe.case import Failed, Skipped, Stage
from jaxperf.probe.forms import pytest_timing, syntax
from jaxperf.probe.forms.form import Claim, Form, Source
from jaxperf.probe.protocol import Address, Row
from jaxperf.probe.timing.timeline import Timeline

_FIXTURES = ("benchmark", "codspeed_benchmark")
_ASKS_FOR_TIMING = re.compile(
    r"mark\.(codspeed_)?benchmark\b|[(,]\s*((codspeed_)?benchmark|benchmark_weave)\s*[,:)]"
)
_FIRST_CALL = ".first_call"
_LEAST_FIRST_CALL_SECONDS = 0.01


def _uses_fixture(item: Any) -> bool:
    return any(name in getattr(item, "fixturenames", ()) for name in _FIXTURES)


def _name_in_file(item: Any) -> str:
    return str(item.nodeid.partition("::")[2])


class _Plugin:
    """Lists a file's tests or, given a stage, runs the wanted ones."""

    def __init__(self, stage: Stage | None) -> None:
        self.items: list[Any] = []
        self.problem: BaseException | None = None
        self._stage = stage

    def pytest_configure(self, config: Any) -> None:
        config.addinivalue_line("markers", "codspeed_benchmark: time this test")
        if config.pluginmanager.hasplugin("timeout"):  # A test stands still during the other side's turns.
            config.option.timeout = 0
        if self._stage:
            pytest_timing.take_over_fixture(self._stage)

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.problem = self.problem or excinfo.value

    def pytest_exception_interact(self, call: Any) -> None:
        error = call.excinfo.value
        self.problem = (
            self.problem or (error.__cause__ if type(error).__name__ == "CollectError" else None) or error
        )

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.skipped and not self.problem:
            reason = (
                report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
            )
            self.problem = failures.asked_to_skip(reason) if reason else Skipped("it is expected to fail")

    pytest_collectreport = pytest_runtest_logreport

    def pytest_runtest_teardown(self, item: Any) -> None:
        fixture = (getattr(item, "funcargs", None) or {}).get("benchmark")
        if fixture is not None and fixture.stats is None:
            self.problem = self.problem or Skipped("it never calls the benchmark fixture")

    def _run_test(self, stage: Stage, item: Any) -> None:
        import pytest

        if not _uses_fixture(item):
            pytest_timing.time_whole(item, stage, first_call=stage.address["row"].endswith(_FIRST_CALL))
        if hasattr(item, "_initrequest"):
            item._initrequest()  # A test can be wanted twice, and pytest drops its fixtures after a run.
        # Naming the module as what comes next keeps its fixtures and the session's alive.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))

    def pytest_runtestloop(self, session: Any) -> bool:
        self.items = session.items
        while self._stage and not self.problem:
            for item in self.items:
                if _name_in_file(item) == self._stage.address["row"].removesuffix(_FIRST_CALL):
                    self._run_test(self._stage, item)
            problem, self.problem = self.problem, None
            self._stage.advance(problem)
        return True


def _fixtures() -> object:
    import pytest

    class Fixtures:
        @pytest.fixture
        def codspeed_benchmark(self, benchmark: Any) -> Any:
            return benchmark

    return Fixtures()


def _run_pytest(address: Address, stage: Stage | None) -> list[Any]:
    import pytest

    scratch = tempfile.mkdtemp(dir=os.environ["JAXPERF_SCRATCH"])
    target = str(programs.path_of(address)) + (f"::{address['part']}" if "part" in address else "")
    # A project's options may ask for coverage, several processes or plugins that are not here.
    settings = [
        "addopts=",
        "required_plugins=",
        f"cache_dir={scratch}/cache",
        "filterwarnings=",
        "faulthandler_timeout=0",
    ]
    disabled = ["codspeed", "randomly"]
    os.environ.pop("PYTEST_ADDOPTS", None)
    sys.path.append(os.getcwd())  # As under `python -m pytest`, but behind what is installed.
    plugin, complaints = _Plugin(stage), io.StringIO()
    with redirect_stderr(complaints):
        code = pytest.main(
            [target, "-q", "-s", "-Wignore", f"--basetemp={scratch}/tmp"]
            + [f"--override-ini={setting}" for setting in settings]
            + [word for name in disabled for word in ("-p", f"no:{name}")],
            [plugin, _fixtures()],
        )
    if plugin.problem:
        raise plugin.problem
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        said = " ".join(complaints.getvalue().split())[-400:]
        stopped = f"pytest stopped with exit code {int(code)} before it ran a test"
        raise Failed(stopped, f"{stopped}: {said}")
    return plugin.items


def _rows_of(item: Any, file: str) -> list[Row]:
    row: Row = {
        "function": f"{file}::{_name_in_file(item)}",
        "row": _name_in_file(item),
        "description": (getattr(getattr(item, "obj", None), "__doc__", None) or "").strip(),
        "reserve": not (_uses_fixture(item) or any(map(item.get_closest_marker, _FIXTURES))),
    }
    if _uses_fixture(item):
        return [row]
    # In other processes than its later calls, as some tests can run only once in each.
    first: Row = {
        "function": row["function"] + _FIRST_CALL,
        "row": row["row"] + _FIRST_CALL,
        "group": "first calls",
        "floor": _LEAST_FIRST_CALL_SECONDS,
    }
    return [row, row | first]


def _test_names(tree: ast.Module) -> set[str]:
    names = set()
    for node in syntax.on_import(tree.body):
        holds_tests = isinstance(node, ast.ClassDef) and (node.name.startswith("Test") or node.bases)
        members = node.body if isinstance(node, ast.ClassDef) and holds_tests else [node]
        names |= {member.name for member in members if isinstance(member, syntax.FUNCTIONS)}
    return {name for name in names if name.startswith("test")}


def _is_named_as_tests(path: Path) -> bool:
    return path.name.startswith("test_") or path.stem.endswith("_test")


class PytestTests(Form):
    title = "pytest tests"
    looks_for = "pytest tests"
    part_mark = "::"
    rows_are_independent = True

    def claim(self, source: Source) -> Claim:
        has_pytest = "pytest" in syntax.imported_packages(source.tree)
        if _ASKS_FOR_TIMING.search(source.text) and (has_pytest or _test_names(source.tree)):
            return Claim.LIKELY
        if not (names := _test_names(source.tree)) or not (has_pytest or _is_named_as_tests(source.path)):
            return Claim.NO
        calls_them = names & syntax.called_names(syntax.on_import(source.tree.body))
        return Claim.PLAUSIBLE if calls_them or syntax.main_does_more(source.tree, names) else Claim.LIKELY

    def claim_in_folder(self, source: Source) -> Claim:
        if source.path.name == "conftest.py" or self.claim(source) != Claim.LIKELY:
            return Claim.NO
        return Claim.LIKELY if _ASKS_FOR_TIMING.search(source.text) else Claim.LAST_RESORT

    def tools(self, source: Source | None) -> list[str]:
        imported, text = (syntax.imported_packages(source.tree), source.text) if source else (set(), "")
        needed = {"pytest-codspeed<6": "pytest_codspeed" in imported, "aspectlib": "weave" in text}
        return ["pytest<10", "pytest-benchmark<6", *(tool for tool, is_needed in needed.items() if is_needed)]

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        return [row for item in _run_pytest(address, None) for row in _rows_of(item, address["file"])]

    def play(self, stage: Stage) -> None:
        _run_pytest(stage.address, stage)


FORM = PytestTests()
