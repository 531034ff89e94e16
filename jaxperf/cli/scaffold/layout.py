"""What `jaxperf init` writes, and the care that it overwrites nothing."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from packaging.requirements import InvalidRequirement, Requirement

from jaxperf.errors import JaxperfError
from jaxperf.files import write_atomically
from jaxperf.redact import without_credentials

_TEMPLATES = Path(__file__).with_name("templates")
_CONFIG = "asv.conf.json"


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text("utf-8")


def _workflow(name: str, settings: dict[str, str]) -> str:
    def line(match: re.Match[str]) -> str:
        return f"{match[1]}{match[2]}: {settings[match[2]]}"

    return re.sub(rf"^( +)({'|'.join(settings)}): .*$", line, _template(name), flags=re.MULTILINE)


def _check_requirement(extra: str, folder: Path) -> None:
    if without_credentials(extra) != extra:
        raise JaxperfError(
            "--with holds a credential, which would be committed. Keep it in ~/.netrc instead."
        )
    if extra.startswith((".", "/")) and os.path.exists(folder.resolve() / extra):
        return
    try:
        Requirement(extra)
    except InvalidRequirement:
        raise JaxperfError(
            f"--with {extra!r} is neither a requirement nor a path from {folder}. "
            "Write one like diffrax or 'flax>=0.8', with a --with for each."
        ) from None


def _check_source(source: str) -> None:
    if without_credentials(source) != source:
        raise JaxperfError("--source names a user or a credential. Give an address that anyone can read.")
    if not re.fullmatch(r"[\w.][\w./:@+=~%-]*", source) or not ("/" in source or source.endswith(".whl")):
        raise JaxperfError(
            f"--source {source!r} is not a git URL, a wheel or a folder, and jaxperf is not on PyPI. "
            "Write one like git+https://HOST/OWNER/jaxperf@TAG."
        )


def project_files(extras: Sequence[str], source: str | None) -> dict[str, str]:
    """The text of each file of a new project, by its path within the project."""
    fallback = f" || '{source}'" if source else ""
    settings = {
        "SOURCE": f"${{{{ vars.JAXPERF_SOURCE{fallback} }}}}",
        "RESULTS": "results",
        "MACHINE": "github-actions",
        "INSTALL_REPOSITORY": "true",
        "shard": "[1]",
    }
    return {
        "benchmarks/__init__.py": "",
        "benchmarks/example.py": _template("example.py.txt"),
        ".gitignore": _template("gitignore.txt"),
        **{
            f".github/workflows/{path.name}": _workflow(path.name, settings)
            for path in sorted(_TEMPLATES.glob("*.yml"))
        },
        # Last, so that a run that was cut short can be repeated.
        _CONFIG: Template(_template("asv.conf.json.txt")).substitute(extras=json.dumps(list(extras))),
    }


def create_project(folder: Path, extras: Sequence[str], source: str | None) -> dict[str, bool]:
    """For each of the project's files, whether it was written. One that exists is kept."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise JaxperfError(f"{folder} is a file. Name a folder, new or existing.")
    for name in (_CONFIG, f"{_CONFIG}c"):
        if os.path.lexists(folder / name):
            raise JaxperfError(
                f"{folder / name} exists, and init never overwrites. Edit it, or name another folder."
            )
    for extra in extras:
        _check_requirement(extra, folder)
    if source is not None:
        _check_source(source)
    written = {}
    for name, content in project_files(extras, source).items():
        written[name] = not os.path.lexists(folder / name)
        if written[name]:
            write_atomically(folder / name, content)
    return written
