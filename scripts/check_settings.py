"""Checks the table of settings against real releases: whether each setting exists where the table says it does."""

import argparse
import subprocess
import sys
from contextlib import ExitStack

from jaxperf.explain.settings import SETTINGS, Setting
from jaxperf.probe.protocol import OPTIONS
from jaxperf.targets.preparing import Target, prepare
from jaxperf.targets.spec import Released, Spec
from jaxperf.targets.versions.catalogue import catalogue

# XLA ends the process on a flag that it does not know, but takes any of the backend's extra options in silence.
PROBE = """
import mmap, pathlib, sys
import jax, jaxlib
kind, name = sys.argv[1:]
jax.jit(lambda x: (x @ x).sum())(jax.numpy.ones((8, 8))).block_until_ready()
def holds(path):
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(name.encode()) >= 0
if kind == "option":
    sys.exit(name not in jax.config.values)
sys.exit(kind == "extra" and not any(map(holds, pathlib.Path(jaxlib.__file__).parent.glob("*.so"))))
"""


def is_taken(setting: Setting, target: Target) -> bool:
    if setting.variable == "XLA_FLAGS":
        name, _, value = setting.value.partition("=")
        words = ["extra", value.partition("=")[0]] if "extra_options" in name else ["flag", name]
    else:
        words = [
            "option",
            setting.value.partition("=")[0] if setting.variable == OPTIONS else setting.variable.lower(),
        ]
    variables = target.variables | dict(setting.variables)
    return not subprocess.run(
        [target.python, "-c", PROBE, *words], env=variables, capture_output=True
    ).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="?", default="latest", help="as for `jaxperf run`")
    wrong = 0
    for release in catalogue().select(parser.parse_args().releases, "cpu"):
        with ExitStack() as leases:
            (target,) = prepare([Spec(release.version, Released(release.version))], leases)
            for setting in (one for one in SETTINGS if one.has_come_by(release.version)):
                is_listed, works = setting.applies_to(release.version), is_taken(setting, target)
                if is_listed != works:
                    wrong += is_listed
                    said = "is listed, but refused or gone" if is_listed else "is not listed, but still taken"
                    print(f"{release.version}: {setting.setting} {said}", flush=True)
        print(f"{release.version}: checked", flush=True)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
