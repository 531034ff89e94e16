"""Which changes the gate measures. A plain run of the benchmark, before and after, says which ones matter."""

import json
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import Workspace

from jaxperf.cli.main import main
from jaxperf.explain.gate import Differences, _Accuser
from jaxperf.records.model import Result, TargetInfo
from jaxperf.suites.changes import _compiles_alike, that_matter
from jaxperf.suites.suite import open_suite
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Revision, Spec

FILES = {
    "benchmarks/__init__.py": "",
    "benchmarks/b.py": """
        import os, zlib, lib
        def track_work():
            os.chdir(os.path.dirname(lib.__file__))
            return 1 + zlib.crc32(repr(lib.work()).encode())
    """,
    "helper.py": 'def size(x: int = 1):  # Small.\n    """Its size."""\n    return x\n',
    "config.py": "SIZE = 1  # Small.\n",
    "plugins/a.py": "SIZE = 1\n",
    "settings.json": '{"corpus": "texts/story.rst"}\n',
    "texts/story.rst": "Once.\n",
    "docs/guide.md": "A guide.\n",
    "data/rows.csv": "1\n",
    "README.md": "An app.\n",
    "LICENSE": "Free.\n",
    ".gitignore": ".asv/\n",
}
# Each way for a program to depend on a file: what it imports, and an expression.
USES = [
    ("helper", "helper.size()"),
    ("helper", "helper.size.__doc__"),
    ("helper", "helper.size.__annotations__"),
    ("helper", "helper.size.__code__.co_firstlineno"),
    ("helper, inspect", "inspect.getsource(helper)"),
    ("helper", "open(helper.__file__).read()"),
    ("runpy", "runpy.run_path('config.py')['SIZE']"),
    ("os", "open(__file__).read()"),
    ("os", "open('README.md').read()"),
    ("os", "open('license'.upper()).read()"),
    ("os", "open(os.path.join('docs', 'gui' + 'de' + os.extsep + 'm' + 'd')).read()"),
    ("os", "open('current').read()"),
    ("os", "open(os.environ['NOTES']).read()"),
    ("os", "sorted(os.listdir('plugins'))"),
    ("os", "os.access('config.py', os.X_OK)"),
    ("json", "open(json.load(open('settings.json'))['corpus']).read()"),
    ("glob", "[open(path).read() for path in sorted(glob.glob('data/*.csv'))]"),
    ("glob", "[open(path).read() for path in sorted(glob.glob('*/*.md'))]"),
    ("pathlib", "[path.read_text() for path in sorted(pathlib.Path().glob('[A-Z]*'))]"),
    ("subprocess", "subprocess.check_output('cat R*', shell=True)"),
]
CHANGES = [
    *(f"echo More. >> {path}" for path in ("README.md", "LICENSE", "docs/guide.md", "texts/story.rst")),
    *(f"sed -i '1i # A comment.' {path}" for path in ("helper.py", "config.py", "lib.py")),
    "sed -i 's/return x/return (x)/' helper.py",
    "sed -i 's/Its size/The size/' helper.py",
    "sed -i 's/: int/: float/' helper.py",
    "sed -i 's/= 1/= 2/' config.py",
    "git update-index --assume-unchanged helper.py; sed -i 's/= 1/= 3/' helper.py",
    "mkdir -p helper; echo 'def size(): return 4' > helper/__init__.py",
    "echo New. > docs/new.md",
    "echo New. > NOTICE",
    "echo 2 > data/more.csv",
    "touch plugins/b.py",
    "rm -f docs/guide.md",
    "chmod +x config.py",
    "ln -sf LICENSE current",
]


class Measures(BaseException):
    """Ends the command where it would start the benchmarks."""


def plain_value(workspace):
    code = "from benchmarks.b import track_work; print(track_work())"
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=workspace.path, capture_output=True, text=True
    )
    return int(done.stdout) if done.returncode == 0 else None


@pytest.fixture
def changed(tmp_path_factory, monkeypatch):
    """Makes a repository and changes it. Returns it with the benchmark's value before and after."""
    monkeypatch.setenv("NOTES", "docs/guide.md")

    def make(uses, changes, is_committed=True):
        workspace = Workspace(tmp_path_factory.mktemp("repository"))
        monkeypatch.chdir(workspace.path)
        imports, values = (", ".join(parts) for parts in zip(*uses, strict=True))
        for name, text in (FILES | {"lib.py": f"import {imports}\ndef work(): return [{values}]\n"}).items():
            workspace.write(name, text)
        if "current" in values:
            (workspace.path / "current").symlink_to("texts/story.rst")
        for words in ("init -b main", "add .", "commit -m Start", "checkout -b work"):
            workspace.git(*words.split())
        before = plain_value(workspace)
        subprocess.run("\n".join(changes), shell=True, check=True)
        if is_committed:
            workspace.git("add", ".")
            workspace.git("commit", "--allow-empty", "-m", "Change")
        return workspace, before, plain_value(workspace)

    return make


@pytest.fixture
def measures(monkeypatch):
    def stop(*_):
        raise Measures

    def run():
        try:
            assert main(["gate", "--jax", "0.4.33"]) == 0
        except Measures:
            return True
        return False

    monkeypatch.setattr("jaxperf.explain.gate.surveyed", stop)
    monkeypatch.setattr("jaxperf.cli.interrupts.install", lambda: None)
    return run


def at_random(seed):
    """Changes to prose and comments come first in the list, and are drawn most often."""
    draw = random.Random(seed)
    changes = draw.choices(CHANGES, [4] * 8 + [1] * (len(CHANGES) - 8), k=draw.randint(1, 3))
    return draw.sample(USES, draw.randint(1, 3)), changes, draw.random() < 0.5


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 500), marks=pytest.mark.thorough)])
def test_no_random_change_to_what_the_benchmark_does_passes_unmeasured(changed, measures, seeds):
    outcomes = set()
    for seed in seeds:
        _, before, after = changed(*at_random(seed))
        assert before is not None
        outcomes.add(outcome := (before != after, measures()))
        assert outcome != (True, False), at_random(seed)
    assert {(True, True), (False, False)} <= outcomes


@pytest.mark.thorough
@pytest.mark.parametrize("use", USES, ids=lambda use: use[1])
def test_no_single_change_to_what_the_benchmark_does_passes_unmeasured(changed, measures, use):
    matters = []
    for change in CHANGES:
        _, before, after = changed([use], [change])
        matters.append(before != after)
        assert before == after or measures(), change
    assert any(matters)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(30))
def test_each_side_of_a_random_change_does_what_its_checkout_does(changed, seed):
    workspace, before, after = changed(*at_random(seed))
    done = workspace.run("gate", "--jax", "0.4.33", "--json", "-", code=None)
    results = json.loads(done.stdout)["results"]
    if after is None:
        assert done.returncode == 2
    else:
        assert [(one["base"], one["head"]) for one in results] in (
            [(before, after)],
            [] if before == after else None,
        )


@pytest.mark.parametrize(
    ("code", "is_alike"),
    [
        ("def f(x):\n    old = x + 1\n    return old * old", True),
        ("def f(x):\n    return [old for old in x]", True),
        ("def f(old): return old", False),
        ("def f(*, old): return old", False),
        ("def f(**old): return old", False),
        ("old = 1", False),
        ("class C:\n    old = 1", False),
        ("def f():\n    global old\n    old = 1", False),
        ("def f(new):\n    old = 1\n    return old + new", False),
        ("def f():\n    old = 1\n    return locals()", False),
        ("def f(table):\n    old = 1\n    return table.query('size > @ol' 'd')", False),
        ("def f():\n    old = 1\n    return f'{old=}'", False),
        ("def f():\n    def old(): pass\n    return old", False),
    ],
)
def test_a_new_name_is_harmless_only_for_a_local_variable_that_nothing_looks_up(code, is_alike):
    assert _compiles_alike(code.encode(), code.replace("old", "new").encode()) == is_alike


@pytest.mark.parametrize("constant", ["1.0", "True", "2", "'1'"])
def test_another_constant_never_compiles_alike(constant):
    assert not _compiles_alike(b"def f(): return 1", f"def f(): return {constant}".encode())


@pytest.mark.parametrize("is_committed", [True, False])
def test_prose_comments_and_formatting_that_the_program_cannot_see_are_not_measured(
    changed, measures, is_committed
):
    uses = [
        ("helper", "helper.size()"),
        ("glob", "glob.glob('data/*.csv')"),
        ("os", "os.path.dirname(__file__)"),
    ]
    changed(uses, [*CHANGES[:8], "echo New. > docs/new.md"], is_committed)
    assert not measures()


@pytest.mark.parametrize(
    "change", ["echo 'X = 1' > unused.py", "echo x > docs/figure.png", "echo x > input.txt"]
)
def test_any_other_file_is_measured_though_nothing_seems_to_use_it(changed, measures, change):
    changed(USES[:1], [change], is_committed=False)
    assert measures()


@pytest.mark.parametrize(("name", "matters"), [("README.md", True), ("table.csv", False)])
def test_prose_that_the_package_around_the_benchmarks_reads_is_measured(workspace, name, matters):
    workspace.write("benchmarks/__init__.py", f"TEXT = open({name!r}).read()")
    workspace.write("benchmarks/b.py", "from . import TEXT\ndef time_split(): TEXT.split()")
    workspace.write("README.md", "An app.")
    for words in ("init -b main", "add .", "commit -m Start"):
        workspace.git(*words.split())
    workspace.write("README.md", "A longer text.")
    head, suite = Tree(workspace.path), open_suite(workspace.path / "benchmarks/b.py")
    assert bool(that_matter(["README.md"], head.last_commit, head, suite, [])) == matters


def test_what_python_and_jaxperf_leave_behind_is_no_change(changed, measures):
    leftovers = "mkdir -p __pycache__ env .asv; touch __pycache__/lib.pyc env/pyvenv.cfg env/x.py .asv/r; touch lib.py"
    changed(USES[:1], [leftovers], is_committed=False)
    assert not measures()


@pytest.mark.parametrize("moved", ["jax", "jaxlib", "Python"])
def test_harmless_code_beside_a_slower_jax_or_python_shares_no_blame(tmp_path, moved):
    specs = tuple(
        Spec(side, f"jax of {side}", revision=Revision(Tree(tmp_path))) for side in ("base", "head")
    )
    targets = [TargetInfo("base", "", "", "3.11"), TargetInfo("head", "", "", "3.12")]
    slower, same = Result("b", "slower", "seconds", 2.0), Result("b", "same", "seconds", 1.0)

    def compare(base, mixed, pause):
        has_the_cause = (
            mixed.revision.pythons == ("3.12",) if moved == "Python" else mixed.jax == "jax of head"
        )
        return slower if has_the_cause else same

    differences = Differences({moved: ("old", "new")}, ["app.py:1"])
    accuser = _Accuser(SimpleNamespace(compare=compare), specs, targets, slower, differences)
    assert accuser._fault() == "packages"
