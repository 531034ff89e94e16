"""Resolves every release for each platform that JAX supports. Nothing is installed or run."""

import argparse
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.targets.environments import recipes
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.release import Release
from jaxperf.targets.versions.resolver import requirement_lines, resolve

PLATFORMS = {
    "linux": ("x86_64-manylinux_2_35", "cpu"),
    "linux-arm": ("aarch64-manylinux_2_35", "cpu"),
    "mac-intel": ("x86_64-apple-darwin", "cpu"),
    "mac-arm": ("aarch64-apple-darwin", "cpu"),
    "cuda": ("x86_64-manylinux_2_35", "gpu"),
    "cuda-arm": ("aarch64-manylinux_2_35", "gpu"),
}


def problem_with(release: Release, device: str) -> str:
    try:
        recipes.require(release, device, release.pythons[0])
        recipe = recipes.release_recipe(release, release.pythons[0])
        if device == "gpu":
            pins = recipes.with_cuda(recipe, release).pins
            has_libraries = any(name.startswith("nvidia-cudnn") for name in pins)
            return (
                "" if pins["jax-cuda12-plugin"] == pins["jaxlib"] and has_libraries else f"wrong pins: {pins}"
            )
        resolve(requirement_lines(recipe.pins), recipe.python, options=["--no-deps"] * recipe.bridged)
    except JaxperfError as error:
        return str(error)
    return ""


def check(platform: str, device: str) -> bool:
    with tempfile.TemporaryDirectory() as cache:
        # uv runs in jaxperf's cache folder, so it reads this beside the user's own settings.
        Path(cache, "uv.toml").write_text(f'[pip]\npython-platform = "{platform}"\n')
        os.environ |= {"JAXPERF_CACHE": cache, "MACOSX_DEPLOYMENT_TARGET": "14.0"}
        catalogue.cache_clear()
        problems = {r.version: problem_with(r, device) for r in catalogue().releases}
    working = [version for version, problem in problems.items() if not problem]
    by_advice = defaultdict(list)
    for version, problem in problems.items():
        by_advice[problem.replace(f"jax {version} ", "", 1)].append(version)
    print(f"  {len(by_advice.pop('', []))} of {len(problems)} resolve")
    for advice, versions in by_advice.items():
        print(f"  {', '.join(versions)}: {advice}")
    named = [re.findall(r"\d+\.\d+\.[\d.]*\d", advice.partition("nearest")[2]) for advice in by_advice]
    return all(versions and set(versions) <= set(working) for versions in named)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PLATFORMS)
    passed = []
    for name in parser.parse_args().only or PLATFORMS:
        print(name, flush=True)
        passed.append(check(*PLATFORMS[name]))
    sys.exit(0 if all(passed) else "Some release neither resolves nor names one that does.")


if __name__ == "__main__":
    main()
