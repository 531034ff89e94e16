"""False alarms on identical code, with and without a bursty CPU hog, and the power to see planted slowdowns."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from jaxperf import Options, compare
from jaxperf.measure.session import Session
from jaxperf.processes import ProcessGroup

HOG = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.05, 2)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.05, 2))
"""
PLANTED = """
import os
import jax.numpy as jnp
def setup():
    return (jnp.ones((64, 64)),)
def run(x):
    return [x[i % 64] * 2 for i in range(int(os.environ["STEPS"]))]
"""
SCRIPT = """
import os, time
import slow_import
import jax.numpy as jnp
x = jnp.ones(8) + 1
for _ in range(int(os.environ["PARTS"])):
    end = time.process_time() + 0.3
    while time.process_time() < end:
        x = x + 1
"""


@contextmanager
def cpu_hog() -> Iterator[None]:
    hog = ProcessGroup([sys.executable, "-c", HOG])
    try:
        yield
    finally:
        hog.kill()


def identical(release: str, verdicts: int, per_run: int) -> Counter[str]:
    """Only timings, since counts and memory are too easy, and in small runs, where the correction is mild."""
    session = Session(Options())
    with session.sides(session.spec(release), session.spec(release)) as sides:
        timings = [case for case in session.listing(sides).cases if case.info.unit == "seconds"]
        random.Random(0).shuffle(timings)
        queue = [timings[index % len(timings)] for index in range(verdicts)]
        tally: Counter[str] = Counter()
        for start in range(0, verdicts, per_run):
            for result in session.paired(sides, queue[start : start + per_run]).run().results():
                tally[result.verdict] += 1
                if result.verdict != "same":
                    print(f"  {result.verdict} {result.ratio} {result.name}", flush=True)
    return tally


def planted(release: str, runs: int, folder: Path) -> Counter[str]:
    (folder / "planted.py").write_text(PLANTED)
    options = Options(suite=folder / "planted.py", bench="steady_call")
    return Counter(
        compare(release, release, options, base_env={"STEPS": "50"}, head_env={"STEPS": "60"})
        .results[0]
        .verdict
        for _ in range(runs)
    )


def script(release: str, folder: Path) -> dict[str, tuple[str, float | None]]:
    (folder / "script.py").write_text(SCRIPT)
    (folder / "slow_import.py").write_text("import random, time\ntime.sleep(random.uniform(2, 4))")
    options = Options(suite=folder / "script.py", max_pairs=6)
    found = compare(release, release, options, base_env={"PARTS": "1"}, head_env={"PARTS": "2"})
    return {result.name: (result.verdict, result.ratio) for result in found.results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=["quiet", "hog", "planted", "script"])
    parser.add_argument("--release", default="0.4.30")
    parser.add_argument("--verdicts", type=int, default=250, help="for each of quiet and hog")
    parser.add_argument("--per-run", type=int, default=25)
    args = parser.parse_args()
    for trial in args.trials:
        started = time.monotonic()
        outcome: object
        with tempfile.TemporaryDirectory() as folder, cpu_hog() if trial == "hog" else nullcontext():
            if trial == "planted":
                outcome = planted(args.release, 20, Path(folder))
            elif trial == "script":
                outcome = script(args.release, Path(folder))
            else:
                outcome = identical(args.release, args.verdicts, args.per_run)
        print(f"{trial}: {outcome} in {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
