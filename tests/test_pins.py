"""Every way of pinning JAX is either seen, or refused by the name of its file."""

import json
import subprocess

import pytest
from conftest import BIN

from jaxperf.errors import JaxperfError
from jaxperf.options import Options
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.revisions.log import commit_url, fork_point
from jaxperf.targets.revisions.pins import refuse_unseen_moves, sources_of
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Extra
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Repository

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["jax"]\n'
LOCKED = '[[package]]\nname = "jax"\nversion = "0.4.NN"'
POETRY_EXTRA = """
[tool.poetry.dependencies]
jax = { version = "*", optional = true }
[tool.poetry.extras]
cpu = ["jax"]
"""
POETRY_BY_PYTHON = """
[tool.poetry.dependencies]
jax = [{ version = "<0.4.21", python = "<3.11" }, { version = ">=0.4.21", python = ">=3.11" }]
"""
PYLOCK = """
lock-version = "1.0"
created-by = "pdm"
dependency-groups = ["default", "docs"]
default-groups = ["default"]
[[packages]]
name = "jax"
version = "0.4.NN"
marker = '"default" in dependency_groups'
wheels = [{ name = "jax-0.4.NN-py3-none-any.whl", path = "x.whl", hashes = { sha256 = "00" } }]
"""


@pytest.fixture
def commit(workspace, monkeypatch):
    workspace.git("init", "-b", "main")
    monkeypatch.chdir(workspace.path)

    def write(files):
        for name, text in files.items():
            workspace.write(name, text.encode())
        workspace.git("add", ".")
        workspace.git("commit", "-m", "Change", "--allow-empty")

    return write


def moved(commit, files, **options):
    """The JAX of each side, when NN goes from 31 to 33."""
    for patch in ("31", "33"):
        commit({name: text.replace("NN", patch) for name, text in files.items()})
    specs = SpecReader(Options(suite="b.py", **options)).specs("HEAD~1", "HEAD")
    for spec in specs:
        if spec.revision.problem:
            raise JaxperfError(spec.revision.problem)
    refuse_unseen_moves([spec.revision for spec in specs], [{"jax": spec.jax.version} for spec in specs])
    return [spec.jax.version for spec in specs]


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "\ufeffjax[cuda12]==0.4.NN \\\r\n  --hash=sha256:00"},
        {"requirements.txt": "-r requirements/base.txt", "requirements/base.txt": "JAX == 0.4.NN  # pinned"},
        {"requirements.txt": "jax\n-c limits.txt", "limits.txt": "jax<=0.4.NN"},
        {"requirements.txt": "jax==0.4.30; python_version < '3.12'\njax==0.4.NN; python_version >= '3.12'"},
        {
            "requirements.txt": "jax==0.4.NN",
            "examples/old/requirements.txt": "jax==0.2.NN",
            "x/requirements.txt": "==",
        },
        {"requirements-ci.txt": "jax==0.4.NN", "pyproject.toml": PROJECT},
        {"poetry.lock": LOCKED, "pyproject.toml": PROJECT},
        {"pdm.lock": LOCKED, "pyproject.toml": PROJECT},
        {"pylock.toml": PYLOCK},
        {
            "Pipfile.lock": json.dumps(
                {"_meta": {}, "default": {"jax": {"version": "==0.4.NN"}}, "develop": {}}
            )
        },
        {"pyproject.toml": '[tool.poetry.dependencies]\njax = { version = "0.4.NN", extras = ["cpu"] }'},
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\njax = "^0.4.20,<=0.4.NN"'},
        {"pyproject.toml": PROJECT + '[tool.uv]\nconstraint-dependencies = ["jax==0.4.NN"]'},
        {"pyproject.toml": PROJECT + '[dependency-groups]\nbench = ["jax==0.4.NN"]\nold = ["jax==0.4.20"]'},
        {"pyproject.toml": PROJECT + '[project.optional-dependencies]\ncuda = ["jax[cuda12]==0.4.NN"]'},
        {"pyproject.toml": POETRY_EXTRA, "poetry.lock": LOCKED + "\nmarkers = 'extra == \"cpu\"'"},
        {"pyproject.toml": POETRY_BY_PYTHON, "poetry.lock": LOCKED.replace("NN", "20") + "\n" + LOCKED},
        {"pylock.toml": PYLOCK, "pylock.docs.toml": PYLOCK.replace("NN", "20")},
        {"asv.conf.json": '{"benchmark_dir": ".", "matrix": {"pip+jax": ["0.4.20", "0.4.NN"]}}'},
        {
            "environment.yml": "dependencies:\n- tzdata=2024b=hc8b5060_0\n- _libgcc_mutex=0.1\n- jax=0.4.NN=py_0"
        },
        {"environment.yml": "dependencies:\n- conda-forge::jax=0.4.NN=pyhd8_0"},
        {"environment.yml": "dependencies:\n- jax >=0.4.20, <=0.4.NN\n- python=3.11"},
        {"environment.yml": "dependencies:\n- pip:\n  - jax==0.4.NN"},
        {"Dockerfile": 'FROM python\nARG V=0.4.NN\nRUN pip install \\\n "jax[cpu]==${V}" # jax==0.1'},
        {
            "setup.py": "import setuptools\nsetuptools.setup(name='app', install_requires=['jax==0.4.' + 'NN'])"
        },
    ],
    ids=lambda files: "+".join(files),
)
def test_an_upgrade_is_seen(commit, files):
    assert moved(commit, files) == ["0.4.31", "0.4.33"]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"pixi.lock": "packages:\n- conda: jax-0.4.NN.conda", "pyproject.toml": PROJECT}, "pixi.lock"),
        ({"pyproject.toml": PROJECT + '[tool.uv.sources]\njax = { path = "jaxNN" }'}, "pyproject.toml"),
        (
            {"pyproject.toml": PROJECT + '[tool.uv.sources]\njax = { git = "file:///jaxNN" }'},
            "pyproject.toml",
        ),
        ({"requirements.txt": "jax = 0.4.NN"}, "requirements.txt"),
        ({"requirements.txt": "jax==0.2.NN"}, "requirements.txt"),
        ({"Dockerfile": "FROM registry.invalid/jax:24.NN"}, "Dockerfile"),
        (
            {"docker/Dockerfile": "RUN pip install jax==0.4.NN", "requirements.txt": "jax"},
            "docker/Dockerfile",
        ),
        ({"Dockerfile": "RUN pip install jax==0.4.NN", "requirements.txt": "jax==0.4.31"}, "Dockerfile"),
        (
            {"a-requirements.txt": "jax==0.4.NN", "b-requirements.txt": "jax==0.4.20"},
            "a-requirements.txt and b-",
        ),
        (
            {"pyproject.toml": PROJECT + '[dependency-groups]\na = ["jax==0.4.NN"]\nb = ["jax==0.4.20"]'},
            r"toml\[a\]",
        ),
        ({"pyproject.toml": PROJECT.replace('"jax"', '"jax==0.4.NN"'), "uv.lock": "version = ["}, "uv.lock"),
    ],
)
def test_a_pin_that_is_not_followed_is_refused_by_name(commit, files, named):
    with pytest.raises(JaxperfError, match=named):
        moved(commit, files)


def test_an_extra_and_a_group_of_one_name_both_count(commit, workspace):
    tables = '[project.optional-dependencies]\ndev = ["optax==0.2.3"]\n[dependency-groups]\ndev = ["six"]'
    commit({"pyproject.toml": PROJECT + tables})
    by_group = {source.group: source for source in sources_of(Tree(workspace.path), ["pyproject.toml"])}
    assert by_group["dev"].listed.requirements == ["optax==0.2.3", "six"]


def test_a_locked_version_holds_everywhere_if_one_of_its_groups_has_no_marker(commit, workspace):
    groups = """\ngroups = ["main", "dev"]\nmarkers = { main = 'sys_platform == "win32"' }"""
    commit({"pyproject.toml": PROJECT, "poetry.lock": LOCKED.replace("NN", "31") + groups})
    (source,) = sources_of(Tree(workspace.path), ["poetry.lock"])
    assert source.listed.constraints == ["jax==0.4.31"]


def test_a_file_or_a_group_can_be_named(commit):
    files = {"pyproject.toml": PROJECT + '[dependency-groups]\na = ["jax==0.4.NN"]\nb = ["jax==0.4.20"]'}
    assert moved(commit, files, requirements=["pyproject.toml[a]"]) == ["0.4.31", "0.4.33"]


def test_uvs_own_lock_is_read_with_its_other_pins(commit, workspace):
    workspace.write("pyproject.toml", PROJECT.replace('"jax"', '"jax==0.4.31", "six==1.16.0"'))
    subprocess.run([BIN / "uv", "lock", "-q", f"--python={BIN}/python"], check=True)
    commit({})
    (spec,) = SpecReader(Options(suite="b.py")).specs("HEAD")
    assert (spec.jax.version, spec.revision.sources) == ("0.4.31", ("uv.lock",))
    assert "six==1.16.0" in [extra.text for extra in spec.revision.extras]


def side(**options):
    (spec,) = SpecReader(Options(**{"suite": "b.py"} | options)).specs("HEAD")
    assert not spec.revision.problem
    return spec


def installed(spec):
    return [extra.text for extra in spec.all_extras if not extra.is_constraint]


def test_uvs_lock_holds_for_a_members_jax_in_any_extra_whatever_uv_it_asks_for(commit, workspace):
    root = PROJECT.replace('"jax"', "") + '[tool.uv.workspace]\nmembers = ["member"]\n'
    member = PROJECT.replace('"jax"', '"six"').replace("app", "member")
    workspace.write("pyproject.toml", root)
    workspace.write("member/pyproject.toml", member + '[project.optional-dependencies]\nfast = ["jax"]')
    subprocess.run([BIN / "uv", "lock", "-q", f"--python={BIN}/python", "-P", "jax==0.4.31"], check=True)
    commit({"pyproject.toml": root + '[tool.uv]\nrequired-version = "==0.5.0"', "member/b.py": ""})
    spec = side(suite="member/b.py")
    assert (spec.jax.version, installed(spec)) == ("0.4.31", ["six"])


FORK = "git+https://example.invalid/six@abc"


@pytest.mark.parametrize(
    ("manifest", "source"),
    [
        ('[tool.uv.sources]\nsix = { git = "https://example.invalid/six", rev = "abc" }', f"six @ {FORK}"),
        ('[tool.uv.sources]\nsix = { path = "libs/six", editable = true }', ":libs/six"),
        ('[tool.uv.sources]\nsix = { url = "https://example.invalid/six.zip" }', "invalid/six.zip"),
        ('[tool.poetry.dependencies]\nsix = { path = "libs/six" }', ":libs/six"),
        ('[tool.poetry.dependencies]\nsix = { url = "https://example.invalid/six.zip" }', "invalid/six.zip"),
    ],
)
def test_a_package_with_a_source_of_its_own_is_not_asked_for_by_name(commit, manifest, source):
    commit({"pyproject.toml": PROJECT.replace('"jax"', '"six"') + manifest, "libs/six/setup.py": ""})
    (text,) = installed(side())
    assert text.endswith(source)


def test_a_project_beside_the_repository_and_a_private_index_are_followed(commit, workspace, elsewhere):
    sources = f'six = {{ path = "../{elsewhere.name}" }}\nours = {{ index = "team" }}\n'
    index = '[[tool.uv.index]]\nname = "team"\nurl = "file:///team"\nexplicit = true'
    commit(
        {"pyproject.toml": PROJECT.replace('"jax"', '"six", "ours"') + f"[tool.uv.sources]\n{sources}{index}"}
    )
    spec = side()
    assert (installed(spec), spec.index_variables) == (
        ["ours", str(elsewhere)],
        {"UV_INDEX": "team=file:///team"},
    )


def test_a_project_that_is_named_with_with_brings_its_sources(workspace, monkeypatch):
    monkeypatch.setattr("jaxperf.targets.reader._extra", lambda text, file="": Extra(text, file=file))
    sources = '[tool.uv.sources]\nsix = { git = "https://example.invalid/six", rev = "abc" }'
    workspace.write("pyproject.toml", PROJECT.replace('"jax"', '"six"') + sources)
    (spec,) = SpecReader(Options(extras=[str(workspace.path)])).specs("0.4.33")
    assert installed(spec) == [f"six @ {FORK}", str(workspace.path)]


def test_a_folder_in_place_of_a_committed_link_leaves_the_links_target_alone(commit, workspace, elsewhere):
    (elsewhere / "labels.txt").write_text("shared")
    (workspace.path / "data").symlink_to(elsewhere)
    commit({})
    (workspace.path / "data").unlink()
    workspace.write("data/labels.txt", "mine")
    with Tree(workspace.path).checked_out(["data/labels.txt"]) as clone:
        assert (clone / "data/labels.txt").read_text() == "mine"
    assert (elsewhere / "labels.txt").read_text() == "shared"


@pytest.mark.parametrize(
    "files",
    [
        {"environment.yml": "dependencies:\n- optax"},
        {"asv.conf.json": '{"environment_type": "conda", "matrix": {"optax": []}}'},
    ],
    ids=lambda files: "+".join(files),
)
def test_a_conda_package_is_installed_once_the_code_starts_to_import_it(commit, workspace, files):
    commit(files | {"lib.py": ""})
    before = Repository(workspace.path).commit("HEAD")
    workspace.write("lib.py", "import optax")
    trees = Tree(workspace.path, before), Tree(workspace.path)
    assert [sources_of(tree, files)[0].listed.requirements for tree in trees] == [[], ["optax"]]


def test_pipenvs_files_and_condas_other_names_are_installed(commit):
    entries = {"a": {"file": "https://example.invalid/a.zip"}, "b": {"file": "libs/b"}}
    commit({"Pipfile.lock": json.dumps({"_meta": {}, "default": entries}), "libs/b/setup.py": ""})
    assert [text.split(":")[-1].strip() for text in installed(side())] == [
        "//example.invalid/a.zip",
        "libs/b",
    ]
    commit({"env.py": "import yaml", "environment.yml": "dependencies:\n- pyyaml=6.0.2=py311_1\n- git=2.4"})
    assert installed(side(requirements=["environment.yml"])) == ["pyyaml==6.0.2.*"]


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PROJECT.replace(">=3.11", "==3.11.*")},
        {"pyproject.toml": '[tool.poetry.dependencies]\npython = "~3.11.4"\njax = "*"'},
        {"environment.yml": "dependencies:\n- python=3.11.9\n- jax"},
        {".python-version": "3.11.9"},
    ],
    ids=lambda files: "+".join(files),
)
def test_an_open_range_gives_the_newest_jax_that_runs_on_the_projects_python(commit, monkeypatch, files):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2040-01-01T00:00:00")
    commit(files)
    newest = [release.version for release in catalogue().releases if "3.11" in release.pins][-1]
    spec = side()
    assert (spec.revision.pythons, spec.jax.version) == (("3.11",), newest)


def test_a_python_that_cannot_be_had_is_named(commit):
    commit({"pyproject.toml": PROJECT.replace(">=3.11", "==3.9.*")})
    assert side().revision.notes == ("pyproject.toml asks for Python ==3.9.*, which cannot be had here.",)


def test_pins_lists_the_upgrades_in_any_folder(commit, workspace):
    for jaxlib in ("0.4.30", "0.4.31"):
        commit(
            {"model/requirements.txt": f"jax==0.4.31\njaxlib=={jaxlib}", "old/requirements.txt": "jax==0.1"}
        )
    assert workspace.run("pins", "HEAD~1", "HEAD").stdout == "0.4.31,jaxlib==0.4.30 0.4.31\n"
    workspace.run("pins", "HEAD~1", "HEAD", "nothing.txt", code=1)


def test_a_tag_that_looks_like_a_release_is_one_unless_it_is_spelled_as_a_revision(commit, workspace):
    commit({})
    workspace.git("tag", "v0.4.9")
    assert [
        bool(spec.revision) for spec in SpecReader(Options()).specs("v0.4.9", "git:v0.4.9", "main", ".")
    ] == [False, True, True, True]


def test_the_base_is_where_the_work_left_the_default_branch(commit, workspace):
    commit({})
    start = workspace.git("rev-parse", "HEAD")
    commit({})
    workspace.git("checkout", "-b", "work", start)
    commit({"a": ""})
    repository = Repository(workspace.path)
    assert fork_point(repository, repository.commit("HEAD"), repository.default_branch).hash == start


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.invalid:team/app.git", "https://example.invalid/team/app/commit/"),
        ("https://me:hunter2@example.invalid/team/app", "https://example.invalid/team/app/commit/"),
        ("ssh://git@example.invalid:22/a/b/app.git", "https://example.invalid/a/b/app/commit/"),
        ("/srv/app.git", ""),
    ],
)
def test_commits_link_to_the_remotes_host_without_its_credentials(commit, workspace, remote, address):
    workspace.git("remote", "add", "origin", remote)
    assert commit_url(Repository(workspace.path)) == address


def test_a_preferred_python_that_is_not_here_gives_way_to_those_that_the_project_allows(commit, monkeypatch):
    monkeypatch.setattr("jaxperf.targets.revisions.sides.installed_python", lambda version: version == "3.11")
    commit({"pyproject.toml": PROJECT, "requirements.txt": "jax==0.4.33", ".python-version": "3.12\n"})
    (spec,) = SpecReader(Options(suite="b.py")).specs("HEAD")
    assert "3.11" in spec.revision.pythons
    commit({".python-version": "3.11.9\n"})
    (spec,) = SpecReader(Options(suite="b.py")).specs("HEAD")
    assert spec.revision.pythons == ("3.11",)
