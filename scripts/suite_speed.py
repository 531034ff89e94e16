"""The whole suite on two releases: `jaxperf compare`, then `asv continuous` at asv's default two rounds."""

import argparse
import subprocess
import sys
import time
from collections import Counter

from jaxperf import compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head")
    args = parser.parse_args()

    started = time.monotonic()
    verdicts = Counter(result.verdict for result in compare(args.base, args.head).results)
    ours = time.monotonic() - started
    print(f"jaxperf compare: {ours:.0f} s, {dict(verdicts)}", flush=True)

    started = time.monotonic()
    command = [sys.executable, "-m", "asv", "continuous", "-a", "rounds=2", args.base, args.head]
    done = subprocess.run(command, capture_output=True, text=True)
    theirs = time.monotonic() - started
    print(
        f"asv continuous: {theirs:.0f} s, {theirs / ours:.1f} times as long; {done.stdout.splitlines()[-1]}"
    )


if __name__ == "__main__":
    main()
