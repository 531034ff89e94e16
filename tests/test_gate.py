"""`gate` on small repositories, with real environments."""

import json
import shutil

import pytest
from conftest import PATCH, make_wheel

BENCHMARKS = f"""{PATCH}
import jaxperfgate
from app import model

def track_cost():
    return model.cost() * jaxperfgate.COST * (3 if PATCH == 33 else 1)
"""
MODEL = "def cost():\n    return {}\n"
PACKAGE = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "app"
version = "1"
readme = "README.md"
dependencies = {}
"""


class Repository:
    def __init__(self, workspace, is_package):
        self.workspace, self.is_package = workspace, is_package
        self.model = f"{'src/' * is_package}app/model.py"
        workspace.git("init", "-b", "main")
        self.pin()
        files = {
            "README.md": "An app.",
            self.model: MODEL.format(1),
            self.model.replace("model", "__init__"): "",
        }
        self.commit(
            files | {"benchmarks/__init__.py": "", "benchmarks/b.py": BENCHMARKS, ".gitignore": ".asv/"}
        )
        workspace.git("checkout", "-b", "work")

    def pin(self, jax="0.4.31", library=1):
        pins = [f"jax=={jax}", f"jaxperfgate=={library}"]
        if self.is_package:
            self.workspace.write("pyproject.toml", PACKAGE.format(json.dumps(pins)))
        else:
            self.workspace.write("requirements.txt", "\n".join(pins))

    def commit(self, files=None):
        for name, text in (files or {}).items():
            self.workspace.write(name, text)
        self.workspace.git("add", ".")
        self.workspace.git("commit", "-m", "Change")

    def gate(self, *words, code):
        def own_files():
            return {
                path: state for path, state in self.workspace.contents().items() if path.parts[0] != ".asv"
            }

        before = own_files()
        found = self.workspace.json("gate", *words, code=code)
        assert own_files() == before
        return found


@pytest.fixture
def library(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UV_FIND_LINKS", str(links := tmp_path_factory.mktemp("links")))
    for version, cost in ((1, 1), (2, 5), (3, 1)):
        make_wheel(links, "jaxperfgate", version, {"jaxperfgate/__init__.py": f"COST = {cost}"})


@pytest.fixture(params=["application", "package"])
def repository(workspace, library, request):
    return Repository(workspace, request.param == "package")


@pytest.fixture
def application(workspace, library):
    return Repository(workspace, is_package=False)


def in_ci_as(kind):
    other = pytest.param(
        {"application": "package", "package": "application"}[kind], marks=pytest.mark.thorough
    )
    return pytest.mark.parametrize("repository", [kind, other], indirect=True)


def blamed(found):
    (cause,) = found["causes"]
    return [round(result["ratio"]) for result in found["results"]], cause["fault"], cause["packages"]


@in_ci_as("package")
def test_slower_code_fails_whether_or_not_it_is_committed(repository):
    repository.workspace.write(repository.model, MODEL.format(2))
    found = repository.gate(code=1)
    assert (blamed(found), found["changed"]["files"]) == (([2], "code", []), [f"{repository.model}:2"])
    repository.commit()
    repository.workspace.git("checkout", "main")
    assert blamed(repository.gate("main", "work", code=1)) == ([2], "code", [])


@in_ci_as("package")
def test_a_slower_jax_fails(repository):
    repository.pin(jax="0.4.33")
    repository.commit()
    ratios, fault, packages = blamed(repository.gate(code=1))
    assert (ratios, fault, "jax" in packages) == ([3], "packages", True)


@in_ci_as("application")
def test_a_slower_library_fails_and_is_told_from_the_code_that_changed_with_it(repository):
    repository.pin(library=2)
    repository.commit({repository.model: MODEL.format("2 - 1")})
    assert blamed(repository.gate(code=1)) == ([5], "packages", ["jaxperfgate"])


@in_ci_as("application")
def test_a_benchmark_that_needs_heads_code_is_new_and_one_that_head_breaks_fails(repository):
    new = "from app.more import VALUE\ndef track_more(): return VALUE"
    repository.commit({"benchmarks/c.py": new, repository.model.replace("model", "more"): "VALUE = 1"})
    found = repository.gate(code=0)
    assert {one["name"]: one["new"] for one in found["results"]} == {
        "b.track_cost": False,
        "c.track_more": True,
    }
    repository.commit({repository.model: "def cost():\n    raise NotImplementedError"})
    assert repository.gate("-b", "cost", code=2)["results"][0]["verdict"] == "failed"


def test_prose_comments_and_formatting_pass_without_measuring(repository):
    repository.commit(
        {
            "README.md": "Reworded.",
            repository.model: "# A comment.\n" + MODEL.format("(1)"),
        }
    )
    found = repository.gate(code=0)
    assert (found["results"], found["changed"]) == ([], {"packages": {}, "files": []})


@pytest.mark.thorough
def test_slower_code_is_told_from_a_harmless_pin_that_moved_with_it(application):
    application.pin(library=3)
    application.commit({application.model: MODEL.format(2)})
    assert blamed(application.gate(code=1)) == ([2], "code", [])


@pytest.mark.parametrize("view", [{}, pytest.param({"JAXPERF_NO_OVERLAY": "1"}, marks=pytest.mark.thorough)])
def test_each_side_has_its_own_data_and_both_have_heads_benchmarks_and_untracked_files(
    application, view, monkeypatch
):
    for name, value in view.items():
        monkeypatch.setenv(name, value)
    reads = (
        "from pathlib import Path\ntop = Path(__file__).parents[1]\n"
        "def cost(): return int((top / 'size.txt').read_text()) * int((top / 'local.txt').read_text())"
    )
    application.commit({application.model: reads, "size.txt": "1"})
    application.commit({"size.txt": "4", "benchmarks/b.py": BENCHMARKS.replace("return", "return 10 *")})
    application.workspace.write("local.txt", "7")
    (result,) = application.gate("HEAD~1", code=1)["results"]
    assert (result["base"], result["head"]) == (70, 280)


@pytest.mark.thorough
def test_a_commit_that_is_not_checked_out_brings_its_own_benchmarks(application):
    application.commit({application.model: MODEL.format(1) + "OTHER = 1"})
    later = "from app.model import OTHER\ndef track_other(): return OTHER"
    application.commit({application.model: MODEL.format(1) + "OTHER = 6", "benchmarks/c.py": later})
    application.workspace.git("checkout", "main")
    assert application.gate("work~1", "work", code=1)["results"][0]["name"] == "c.track_other"


TRAINER = """
import jax, jax.numpy as jnp
from app.net import forward
step = jax.jit(forward)
x = jnp.ones((64, 64))
for _ in range(200):
    x = step(x)
"""
NET = """
import jax.numpy as jnp
def forward(x):
    x = jnp.tanh(x)
    wide = jnp.sin(x[:, :, None] * jnp.arange({})).sum(2)
    return wide / 100
"""


@pytest.mark.thorough
def test_a_script_comes_from_each_side_and_the_summary_names_the_line_though_lines_have_moved(
    application, elsewhere
):
    shutil.rmtree(application.workspace.path / "benchmarks")
    application.commit({"train.py": TRAINER, "app/net.py": NET.format(1)})
    application.commit({"train.py": "\n\n\n" + TRAINER, "app/net.py": "# Wider.\n" + NET.format(32)})
    summary = elsewhere / "summary.md"
    found = application.gate("HEAD~1", "-b", "step", "--watch", 0, "--markdown", summary, code=1)
    (cause,) = found["causes"]
    assert (cause["fault"], cause["lines"][0]["file"], cause["lines"][0]["line"]) == ("code", "app/net.py", 6)
    assert "the code did it" in summary.read_text() and "`app/net.py:6`" in summary.read_text()


@pytest.mark.thorough
def test_bisect_follows_each_commits_own_pins_past_one_that_cannot_be_read(application):
    application.commit({"requirements.txt": "jax = = 1"})
    application.pin(library=3)
    application.commit()
    application.pin(library=2)
    application.commit()
    guilty = application.workspace.git("rev-parse", "HEAD")
    application.commit({"README.md": "Later."})
    (step,) = application.workspace.json("bisect", "main", "work")["steps"]
    assert (step["commit"], "jaxperfgate" in step["detail"]) == (guilty, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--in-place"], "Leave out --in-place"),
        (["git:nowhere"], "no revision 'nowhere'"),
        (["-r", "x.txt"], "x.txt"),
    ],
)
def test_bad_input_is_refused(application, words, message):
    application.commit({application.model: MODEL.format(2)})
    assert message in application.workspace.run("gate", *words, code=2).stderr


def test_without_benchmarks_or_a_repository_the_gate_does_not_pass(workspace):
    assert "no git repository" in workspace.run("gate", code=2).stderr
    workspace.git("init", "-b", "main")
    workspace.git("commit", "--allow-empty", "-m", "Start")
    workspace.git("checkout", "-b", "work")
    assert "Name them with --suite" in workspace.run("gate", code=2).stderr
