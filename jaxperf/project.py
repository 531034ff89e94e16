"""The defaults that come from an asv.conf.json in the working folder, if it uses our plugin."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import json5
from pydantic import BaseModel, Field, ValidationError

from jaxperf.errors import JaxperfError

PLUGIN = ".jaxperf.asv_plugin"
MAX_CONFIG_BYTES = 100_000
_EXPECTED = {
    "jaxperf": 'must be an object, as in "jaxperf": {"with": ["flax", "optax"]}',
    "jaxperf.with": 'must list extra packages, as in "jaxperf": {"with": ["flax", "optax"]}',
    "jaxperf.device": "must be cpu or gpu",
    "jaxperf.size": "must be default or full",
}


@dataclass(frozen=True)
class Project:
    results: Path = Path(".asv/results")
    html: Path = Path(".asv/html")
    suite: Path | None = None
    """None stands for the built-in suite."""
    extras: tuple[str, ...] = ()
    device: str = "cpu"
    size: str = "default"


class _Section(BaseModel):
    extras: list[str] = Field([], alias="with")
    device: Literal["cpu", "gpu"] = "cpu"
    size: Literal["default", "full"] = "default"


class _Config(BaseModel):
    """The part of asv.conf.json that we read, with asv's defaults."""

    results_dir: Path = Path("results")
    html_dir: Path = Path("html")
    benchmark_dir: Path = Path("benchmarks")
    jaxperf: _Section = _Section.model_validate({})


def builtin_folder() -> Path:
    """Return the folder of the built-in benchmarks: inside an installed jaxperf, or beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "benchmarks" if (package / "benchmarks").is_dir() else package.parent / "benchmarks"


def project_from(config: dict[str, Any]) -> Project:
    try:
        read = _Config.model_validate(config)
    except ValidationError as error:
        key = ".".join(part for part in error.errors()[0]["loc"] if isinstance(part, str))
        raise JaxperfError(
            f'In asv.conf.json, "{key}" {_EXPECTED.get(key, "must be a folder name in quotes")}.'
        ) from None
    ours = read.jaxperf
    return Project(
        read.results_dir, read.html_dir, read.benchmark_dir, tuple(ours.extras), ours.device, ours.size
    )


def read_config(folder: Path = Path(), any_project: bool = False) -> dict[str, Any]:
    """A folder's asv configuration, or nothing where it is absent or not for our plugin."""
    for path in (folder / "asv.conf.json", folder / "asv.conf.jsonc"):
        if not path.is_file():
            continue
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise JaxperfError(
                f"{path} is over {MAX_CONFIG_BYTES // 1000} kB. Check that it is the right file."
            )
        try:
            config = json5.loads(path.read_text("utf-8-sig"))
        except UnicodeError:
            raise JaxperfError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise JaxperfError(f"{path} is not valid JSON: {error}. Mend that line.") from None
        if isinstance(config, dict) and (any_project or PLUGIN in str(config.get("plugins"))):
            return config
    return {}


def find_project() -> Project:
    config = read_config()
    return project_from(config) if config else Project()
