"""The whole suite on two releases: `jaxperf compare`, then `asv continuous` at asv's default two rounds."""

import argparse
import subprocess
import sys
import time
from collections import Counter

from jaxperf import compare
from jaxperf.units import format_ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head")
    args = parser.parse_args()

    started = time.monotonic()
    found = compare(args.base, args.head)
    ours = time.monotonic() - started
    for result in found.slower:
        print(f"slower, {format_ratio(result.ratio)}: {result.name}")
    print(f"jaxperf compare: {ours:.0f} s, {dict(Counter(r.verdict for r in found.results))}", flush=True)

    started = time.monotonic()
    command = [sys.executable, "-m", "asv", "continuous", "-a", "rounds=2", args.base, args.head]
    done = subprocess.run(command, capture_output=True, text=True)
    theirs = time.monotonic() - started
    print(
        f"asv continuous: {theirs:.0f} s, {theirs / ours:.1f} times as long; {done.stdout.splitlines()[-1]}"
    )


if __name__ == "__main__":
    main()
