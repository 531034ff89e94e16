"""False reports of different results, on scripts that print times, dates, addresses and unseeded random numbers."""

import argparse
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

from jaxperf import Options, compare

START = """
import datetime, os, random, tempfile, time, timeit, uuid
import numpy as np
began = time.perf_counter()
"""
ENDINGS = [
    "time.sleep(0.048); print(f'took {time.perf_counter() - began:.1f} s')",
    "print(datetime.datetime.now(), datetime.date.today(), time.ctime(), int(time.time()))",
    "print(object(), id([]), os.getpid(), uuid.uuid4(), tempfile.mkdtemp())",
    "print('coin', random.randrange(2)); print('die', np.random.randint(6))",
    "for _ in range(40): print(random.choice(['heads', 'tails']))",
    "for _ in range(random.randrange(1, 3)): print('retrying', 1.5)",
    "print({'a', 'b'}, hash('a') % 2)",
    "for i in range(20): print(i, f'{1 / (time.perf_counter() - began):.0e} steps/s')",
    "import jax; x = jax.numpy.asarray(np.random.rand(3)); print(x, round(float(x.sum())), jax.devices())",
    "import jax; x = jax.random.normal(jax.random.PRNGKey(int(time.time())), (2,)); print(x)",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="0.4.33")
    parser.add_argument("--comparisons", type=int, default=50)
    args = parser.parse_args()
    tally: Counter[bool | None] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for ending in islice(cycle(ENDINGS), args.comparisons):
            (script := Path(folder, "script.py")).write_text(START + ending)
            # The quickest verdict, as few pairs are the hardest case.
            options = Options(suite=script, bench="peak_memory", threshold=2)
            (result,) = compare(args.release, args.release, options).results
            tally[result.outputs_differ] += 1
            if result.outputs_differ or result.verdict != "same":
                print(f"{ending}: {result.verdict}, {result.notes}", flush=True)
    print(f"outputs_differ: {dict(tally)}")


if __name__ == "__main__":
    main()
