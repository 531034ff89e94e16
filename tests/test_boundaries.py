import ast
import subprocess
import sys

import pytest
from conftest import REPOSITORY

INSIDE = ("benchmarks/", "jaxperf/workloads/", "jaxperf/probe/", "jaxperf/forms/")
SOURCES = [
    path.relative_to(REPOSITORY).as_posix()
    for folder in ("jaxperf", "benchmarks")
    for path in (REPOSITORY / folder).rglob("*.py")
]


def imports(source, nodes=ast.walk):
    for node in nodes(ast.parse((REPOSITORY / source).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_inside_code_imports_only_what_every_measured_environment_has():
    allowed = {*sys.stdlib_module_names, "numpy", "jax", "jaxlib", "asv_runner", "benchmarks"}
    strays = [
        (source, name)
        for source in SOURCES
        if source.startswith(INSIDE)
        # A form imports its framework within functions, once that has been lent to the environment.
        for name in imports(source, ast.iter_child_nodes if "/forms/" in source else ast.walk)
        if name.partition(".")[0] not in allowed
        and not name.startswith(("jaxperf.probe", "jaxperf.workloads", "jaxperf.forms", "jaxperf.errors"))
    ]
    assert not strays


@pytest.mark.parametrize(
    ("package", "homes"), [("jax", INSIDE), ("jaxlib", INSIDE), ("asv", "jaxperf/asv_plugin/")]
)
def test_a_package_is_imported_only_where_it_belongs(package, homes):
    users = [
        source for source in SOURCES if any(name.partition(".")[0] == package for name in imports(source))
    ]
    assert users
    assert [source for source in users if not source.startswith(homes)] == []


def test_help_loads_no_heavy_library():
    code = "import sys, jaxperf.cli.main as m; m._parser(None).format_help(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asv", "rich", "scipy", "numpy", "pydantic", "jinja2", "requests"} & set(loaded)
