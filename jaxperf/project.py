"""The defaults that come from an asv.conf.json in the working folder, if it uses our plugin."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5

from jaxperf.errors import JaxperfError

PLUGIN = ".jaxperf.asv_plugin"
MAX_CONFIG_BYTES = 100_000


@dataclass(frozen=True)
class Project:
    results: Path = Path(".asv/results")
    html: Path = Path(".asv/html")
    suite: Path | None = None
    """None stands for the built-in suite."""
    extras: tuple[str, ...] = ()
    device: str = "cpu"
    size: str = "default"


def project_from(config: dict[str, Any]) -> Project:
    ours = config.get("jaxperf", {})
    extras = ours.get("with", []) if isinstance(ours, dict) else None
    if not isinstance(extras, list) or not all(isinstance(extra, str) for extra in extras):
        raise JaxperfError(
            'In asv.conf.json, write extra packages as "jaxperf": {"with": ["flax", "optax"]}.'
        )
    for key, choices in (("device", ("cpu", "gpu")), ("size", ("default", "full"))):
        if ours.get(key, choices[0]) not in choices:
            raise JaxperfError(
                f'In asv.conf.json, "jaxperf": {{"{key}": ...}} must be {" or ".join(choices)}.'
            )
    folders = []
    for key in ("results_dir", "html_dir", "benchmark_dir"):
        folder = config.get(key, {"results_dir": "results", "html_dir": "html"}.get(key, "benchmarks"))
        if not isinstance(folder, str):
            raise JaxperfError(f'In asv.conf.json, "{key}" must be a folder name in quotes.')
        folders.append(Path(folder))
    results, html, suite = folders
    return Project(
        results, html, suite, tuple(extras), ours.get("device", "cpu"), ours.get("size", "default")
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
