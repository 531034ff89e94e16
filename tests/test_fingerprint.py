"""A benchmark's version follows what its code does, and nothing else."""

import subprocess
import sys

import pytest

from jaxperf.probe import fingerprint

PROGRAMS = '''
from suite.shared import LENGTH

Numbers = list[int]


def _double(x):
    return 2 * x


def doubled(offset: int = 0) -> Numbers:
    """Twice each number."""
    return [_double(x) + offset for x in range(LENGTH)]


def unrelated():
    return "unused"
'''
CLASSES = """
from suite import programs


class Doubling:
    def workload(self):
        return programs.doubled(offset=1)
"""
FILES = {"__init__": "", "shared": "LENGTH = 10\n", "programs": PROGRAMS, "classes": CLASSES}


def ask(folder, expression, old="", new=""):
    """Evaluate `expression` in a new process, on a suite in which `old` reads `new`."""
    assert any(old in text for text in FILES.values())
    (folder / "suite").mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / "suite" / f"{name}.py").write_text(text.replace(old, new))
    code = f"from {fingerprint.__name__} import *; from suite.classes import Doubling; print({expression})"
    return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=folder, text=True).strip()


VERSION = "version_of(Doubling, 'default')"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return ask(tmp_path_factory.mktemp("original"), VERSION)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("offset=1", "offset=2"),
        ("+ offset", "- offset"),
        ("2 * x", "2.0 * x"),
        ("= 0)", "= False)"),
        ("LENGTH = 10", "LENGTH = 11"),
    ],
)
def test_the_version_changes_with_any_code_that_the_class_reaches(tmp_path, original, old, new):
    assert ask(tmp_path, VERSION, old, new) != original


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 * x", "2 * x  # A comment."),
        ("2 * x", "(\n        2*x\n    )"),
        ("Twice each number.", "Other words."),
        ("offset: int", "offset: float"),
        ("LENGTH = 10", "LENGTH: int = 10"),
        ("list[int]", "list[float]"),
        ('"unused"', '"still unused"'),
    ],
)
def test_the_version_ignores_wording_layout_types_and_unreached_code(tmp_path, original, old, new):
    assert ask(tmp_path, VERSION, old, new) == original


def test_each_size_has_its_own_version(tmp_path, original):
    assert ask(tmp_path, "version_of(Doubling, 'full')") != original


def test_a_class_without_a_docstring_is_described_by_its_workload(tmp_path):
    assert ask(tmp_path, "description_of(Doubling)") == "Twice each number."


def test_the_source_shown_is_the_code_that_is_reached(tmp_path):
    source = ask(tmp_path, "source_of(Doubling)")
    assert "def _double" in source
    assert "LENGTH = 10" in source
    assert "unrelated" not in source
