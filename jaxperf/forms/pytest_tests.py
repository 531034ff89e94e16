"""pytest tests. pytest collects them and runs their fixtures, and we supply the `benchmark` fixture."""

import ast
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from jaxperf.forms import syntax
from jaxperf.forms.form import Claim, Form, Source
from jaxperf.probe import programs, runtime
from jaxperf.probe.case import Failed, Runner, Skipped, Stage, Subject
from jaxperf.probe.protocol import Address, Facts, Row, Turn
from jaxperf.probe.timeline import Timeline
from jaxperf.probe.timing import CallRunner

_FIXTURES = ("benchmark", "codspeed_benchmark")
_ASKS_FOR_TIMING = re.compile(r"mark\.(codspeed_)?benchmark\b|[(,]\s*(codspeed_)?benchmark\s*[,:)]")
_PLUGINS = {"pytest_benchmark": "pytest-benchmark", "pytest_codspeed": "pytest-codspeed"}


class _Stats(dict[str, Any]):
    """Enough of pytest-benchmark's statistics for a test that reads them, by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        return self if name == "stats" else self.get(name)


class BenchmarkFixture:
    """The `benchmark` fixture, as pytest-benchmark and pytest-codspeed offer it."""

    enabled, disabled = True, False

    def __init__(self, stage: Stage, name: str) -> None:
        self.name = self.fullname = name
        self.group: str | None = None
        self.extra_info: dict[str, Any] = {}
        self.stats: _Stats | None = None
        self._stage = stage

    def _measure(self, subject: Subject, once: bool = False, calls_per_setup: int | None = None) -> Any:
        if self.stats is not None:
            raise Failed("it uses the benchmark fixture twice; give each timed call a test of its own")
        if once:
            runtime.clear_caches()  # What it compiles must not depend on which tests ran before.
        runner = CallRunner(subject, self._stage.timeline, once=once, calls_per_setup=calls_per_setup)
        self._stage.offer(runner)
        result = runner.outcome()
        self.stats = _Stats(
            dict.fromkeys(("min", "max", "mean", "median"), runner.seconds), stddev=0.0, rounds=1
        )
        return result

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._measure(
            Subject((lambda *given: target(*given, **kwargs)) if kwargs else target, lambda: args)
        )

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        used: list[tuple[Sequence[Any], Mapping[str, Any]]] = []

        def end_round() -> None:
            for last_args, last_kwargs in used if teardown else ():
                teardown and teardown(*last_args, **last_kwargs)

        def start_round() -> tuple[Any, ...]:
            end_round()
            used[:] = [(setup and setup()) or (args, kwargs or {})]
            return used[0]

        result = self._measure(
            Subject(lambda given, named: target(*given, **named), start_round),
            once=rounds * iterations == 1 and not warmup_rounds,
            calls_per_setup=iterations if setup or teardown else None,
        )
        end_round()
        return result


class _WholeTest(Runner):
    """Times a test's call again and again, or only once if it cannot be repeated with the same fixtures."""

    def __init__(self, call: Callable[[], None], timeline: Timeline) -> None:
        self._first = CallRunner(Subject(call), timeline, once=True)
        self._steady = CallRunner(Subject(call), timeline)

    def load(self) -> None:
        self._first.load()
        self._first.sample(None)
        try:
            self._steady.load()
        except KeyboardInterrupt:
            raise
        except BaseException:  # pytest's own failures are no Exceptions.
            self.once = True

    def sample(self, calls: int | None) -> Turn:
        return {"value": self._first.seconds} if self.once else self._steady.sample(calls)

    def finish(self) -> Facts:
        if self.once:
            return {"notes": ["it fails when called twice, so only its first call is timed"]}
        return self._steady.finish()

    def subject(self) -> Subject:
        return self._steady.subject()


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
        for name in _FIXTURES:
            config.addinivalue_line("markers", f"{name}: time this test")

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
            self.problem = Skipped(reason or "it is expected to fail")

    pytest_collectreport = pytest_runtest_logreport

    def _run_test(self, stage: Stage, item: Any) -> None:
        import pytest

        real_call = type(item).runtest.__get__(item)
        if not _uses_fixture(item):
            item.runtest = lambda: stage.offer(_WholeTest(real_call, stage.timeline))
        if hasattr(item, "_initrequest"):
            item._initrequest()  # A test can be wanted twice, and pytest drops its fixtures after a run.
        # Naming the module as what comes next keeps its fixtures and the session's alive.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))

    def pytest_runtestloop(self, session: Any) -> bool:
        self.items = session.items
        while self._stage and not self.problem:
            for item in self.items:
                if _name_in_file(item) == self._stage.address["row"]:
                    self._run_test(self._stage, item)
            problem, self.problem = self.problem, None
            self._stage.advance(problem)
        return True


def _fixtures(stage: Stage | None) -> object:
    import pytest

    class Fixtures:
        @pytest.fixture
        def benchmark(self, request: Any) -> Generator[BenchmarkFixture, None, None]:
            assert stage
            yield (fixture := BenchmarkFixture(stage, request.node.name))
            if fixture.stats is None:
                pytest.skip("it never calls the benchmark fixture")

        @pytest.fixture
        def codspeed_benchmark(self, benchmark: BenchmarkFixture) -> BenchmarkFixture:
            return benchmark

    return Fixtures()


def _run_pytest(address: Address, stage: Stage | None) -> list[Any]:
    import pytest

    scratch = tempfile.mkdtemp(dir=os.environ["JAXPERF_SCRATCH"])
    target = str(programs.path_of(address)) + (f"::{address['part']}" if "part" in address else "")
    # A project's options may ask for coverage, several processes or plugins that are not here.
    settings = ["addopts=", "required_plugins=", f"cache_dir={scratch}/cache", "timeout=0"]
    disabled = ["benchmark", "codspeed", "warnings", "faulthandler", "randomly"]
    os.environ.pop("PYTEST_ADDOPTS", None)
    sys.path.append(os.getcwd())  # As under `python -m pytest`, but behind what is installed.
    plugin, complaints = _Plugin(stage), io.StringIO()
    with redirect_stderr(complaints):
        code = pytest.main(
            [target, "-q", "-s", f"--basetemp={scratch}/tmp"]
            + [f"--override-ini={setting}" for setting in settings]
            + [word for name in disabled for word in ("-p", f"no:{name}")],
            [plugin, _fixtures(stage)],
        )
    if plugin.problem:
        raise plugin.problem
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise Failed(f"pytest stopped: {' '.join(complaints.getvalue().split())[-400:]}")
    return plugin.items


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

    def tools(self, source: Source) -> list[str]:
        return [
            "pytest",
            *(_PLUGINS[name] for name in syntax.imported_packages(source.tree) & _PLUGINS.keys()),
        ]

    def companions(self, address: Address) -> list[Path]:
        return [
            path for folder in programs.path_of(address).parents if (path := folder / "conftest.py").is_file()
        ]

    def search_path(self, address: Address) -> list[Path]:
        return [
            *super().search_path(address),
            *(path.parent for path in self.companions(address)),
            Path.cwd(),
        ]

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        return [
            {
                "function": f"{address['file']}::{_name_in_file(item)}",
                "row": _name_in_file(item),
                "description": (getattr(getattr(item, "obj", None), "__doc__", None) or "").strip(),
                "reserve": not (_uses_fixture(item) or any(map(item.get_closest_marker, _FIXTURES))),
            }
            for item in _run_pytest(address, None)
        ]

    def play(self, stage: Stage) -> None:
        _run_pytest(stage.address, stage)


FORM = PytestTests()
