"""How long a release takes to build into an empty cache, with uv's downloads cached, and to reuse."""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack

from jaxperf.targets.preparing import prepare
from jaxperf.targets.spec import Released, Spec
from jaxperf.targets.versions.catalogue import catalogue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="?", default="all")
    for release in catalogue().select(parser.parse_args().versions):
        seconds = []
        with tempfile.TemporaryDirectory() as os.environ["JAXPERF_CACHE"]:
            for _ in range(2):
                started = time.monotonic()
                with ExitStack() as leases:
                    prepare([Spec(release.version, Released(release.version))], leases)
                seconds.append(time.monotonic() - started)
        print(f"{release.version}: built in {seconds[0]:.1f} s, reused in {seconds[1]:.3f} s", flush=True)


if __name__ == "__main__":
    main()
