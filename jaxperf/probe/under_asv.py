"""Runs asv's own benchmark script, with our check of the loaded JAX: `-m ... SCRIPT ARGUMENTS`."""

import runpy
import sys

# asv's script imports these. Here, a parent does it once for all its forks.
import asv_runner.check
import asv_runner.server
import asv_runner.timing  # noqa: F401

from jaxperf.probe.forms.asv_internals import check_before_every_run


def main() -> None:
    check_before_every_run()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
