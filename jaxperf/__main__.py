"""The program's entry point."""

import _signal  # type: ignore[import-not-found]  # `signal` takes long enough to import for Ctrl-C to hit it.
import sys


def main() -> int:
    """Outside the command there is nothing to clean up, so Ctrl-C then ends the process without a traceback."""
    before = _signal.getsignal(_signal.SIGINT)
    silent = _signal.SIG_IGN if before == _signal.SIG_IGN else _signal.SIG_DFL
    _signal.signal(_signal.SIGINT, silent)
    from jaxperf.cli.main import main as command

    try:
        return command()
    finally:
        _signal.signal(_signal.SIGINT, silent)


if __name__ == "__main__":
    sys.exit(main())
