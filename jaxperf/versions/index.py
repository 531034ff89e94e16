"""The user's package index, as configured for uv or pip."""

import configparser
import os
import sys
import tomllib
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import platformdirs
from packaging.version import InvalidVersion, Version

from jaxperf.errors import BuildError
from jaxperf.files import digest
from jaxperf.redact import without_credentials

_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")


@dataclass(frozen=True)
class Listing:
    """One version of a project on the index."""

    version: str
    date: date | None
    yanked: bool
    python_tags: frozenset[str]


def _pip_settings() -> dict[str, str]:
    files = [
        platformdirs.site_config_path("pip") / "pip.conf",
        Path("/etc/pip.conf"),
        Path.home() / ".pip/pip.conf",
        Path.home() / ".config/pip/pip.conf",
        platformdirs.user_config_path("pip") / "pip.conf",
        Path(sys.prefix) / "pip.conf",
    ]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise BuildError(f"Cannot read pip's configuration; mend it: {error}") from error
    settings = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    for name, value in os.environ.items():
        if name.startswith("PIP_"):
            settings[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return settings


def _uv_default_index() -> str | None:
    for name in _UV_INDEX_VARIABLES:
        if os.environ.get(name):
            return os.environ[name]
    user = Path(os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config")) / "uv/uv.toml"
    for path in (Path(os.environ.get("UV_CONFIG_FILE", user)), Path("/etc/uv/uv.toml")):
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError):
            continue  # uv itself reports a broken file.
        defaults = [entry.get("url") for entry in settings.get("index", []) if entry.get("default")]
        for url in (*defaults, settings.get("index-url"), settings.get("pip", {}).get("index-url")):
            if url:
                return str(url)
    return None


def uv_variables() -> dict[str, str]:
    """The environment for uv. uv does not read pip's settings, so they fill what its own leave open."""
    pip = _pip_settings()
    # A local folder that is gone is a warning to pip, and an error to uv.
    links = [link for link in pip.get("find-links", "").split() if "://" in link or Path(link).exists()]
    from_pip = {
        "UV_DEFAULT_INDEX": "" if _uv_default_index() else pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": " ".join(pip.get("extra-index-url", "").split()),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if pip.get("extra-index-url") else "",
        "UV_FIND_LINKS": ",".join(links),
        "SSL_CERT_FILE": pip.get("cert", ""),
    }
    variables = {name: value for name, value in from_pip.items() if value} | dict(os.environ)
    if listed := variables.get("UV_FIND_LINKS"):  # uv runs in another folder.
        variables["UV_FIND_LINKS"] = ",".join(
            x if "://" in x else os.path.abspath(x) for x in listed.split(",")
        )
    return variables


def fingerprint() -> str:
    """Changes when the user points us at other packages, or adds a file to a find-links folder."""
    variables = uv_variables()
    links = [
        Path(link.removeprefix("file://")) for link in variables.get("UV_FIND_LINKS", "").split(",") if link
    ]
    names = (*_UV_INDEX_VARIABLES, "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
    listings = [sorted(os.listdir(link)) for link in links if link.is_dir()]
    return digest([_uv_default_index(), [variables.get(name) for name in names], listings])


def list_versions(project: str, timeout: float = 10) -> list[Listing]:
    """The final releases of a project, oldest first."""
    import pypi_simple
    import requests

    variables = uv_variables()
    if variables.get("UV_OFFLINE", "").lower() in ("1", "true"):
        raise BuildError("The package index is out of reach while UV_OFFLINE is set; unset it.")
    endpoint = _uv_default_index() or variables.get("UV_DEFAULT_INDEX") or pypi_simple.PYPI_SIMPLE_ENDPOINT
    try:
        with pypi_simple.PyPISimple(endpoint) as client:
            client.s.verify = variables.get("SSL_CERT_FILE") or True
            files = client.get_project_page(project, timeout=timeout).packages
    except (
        requests.RequestException,
        ValueError,
        pypi_simple.NoSuchProjectError,
        pypi_simple.UnsupportedRepoVersionError,
    ) as error:
        raise BuildError(
            f"Cannot list {project} on the package index {without_credentials(endpoint)} "
            f"({type(error).__name__}). Check the network and PIP_INDEX_URL or UV_DEFAULT_INDEX."
        ) from error

    by_version: dict[Version, list[pypi_simple.DistributionPackage]] = {}
    for file in files:
        try:
            version = Version(file.version or "")
        except InvalidVersion:
            continue
        if not version.is_prerelease:
            by_version.setdefault(version, []).append(file)
    return [
        Listing(
            version=str(version),
            date=min((file.upload_time.date() for file in group if file.upload_time), default=None),
            yanked=all(file.is_yanked for file in group),
            python_tags=frozenset(f.filename.split("-")[-2] for f in group if f.package_type == "wheel"),
        )
        for version, group in sorted(by_version.items())
    ]
