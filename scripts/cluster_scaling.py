"""Measures what a trial costs on a local Dask cluster, and simulates the built-in suite on many hosts."""

import argparse
import heapq
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from distributed import LocalCluster

from jaxperf.measure.local_executor import executor_for
from jaxperf.measure.stopping import FixedRounds
from jaxperf.measure.trial import Trial, spread
from jaxperf.options import Options
from jaxperf.records import store
from jaxperf.records.model import Record
from jaxperf.suites.case import Case
from jaxperf.targets.reader import SpecReader


def seconds_for_an_empty_trial(options: Options) -> float:
    executor, times = executor_for(options), []
    with executor.command("cost"):
        specs = tuple(SpecReader(options).specs("0.4.31", "0.4.33"))
        cases = tuple(executor.survey(specs).listing.cases)
        for attempt in range(9):
            started = time.monotonic()
            executor.run(Trial(specs, cases, FixedRounds(1), attempt=str(attempt)))
            times.append(time.monotonic() - started)
    return median(times)


def simulated_seconds(record: Record, hosts: int, pair: float, start: float, overhead: float) -> float:
    """Every benchmark takes the pairs that it took in the record. A part starts workers anew for each of its rounds."""
    cases = [Case(info, harnessed=True) for info in record.benchmarks]
    free = [0.0] * hosts
    for part in spread(cases, 2 * hosts):
        pairs = [len(record.rounds[case.name]) for case in part]
        heapq.heapreplace(free, free[0] + overhead + start * max(pairs) + pair * sum(pairs))
    return max(free)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="of a comparison of the whole suite")
    parser.add_argument("--pair", type=float, required=True, help="mean seconds of one benchmark's pair")
    parser.add_argument("--start", type=float, required=True, help="seconds to start a round's workers")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "b.py").write_text("def track_one(): return 1")
        options = Options(suite=Path(folder, "b.py"))
        local = seconds_for_an_empty_trial(options)
        with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
            remote = seconds_for_an_empty_trial(replace(options, cluster=cluster.scheduler_address))
    print(f"measured: an empty trial takes {local:.2f} s here, and {remote:.2f} s on the cluster")
    for hosts in (1, 2, 10, 50):
        seconds = simulated_seconds(store.load(args.record), hosts, args.pair, args.start, remote - local)
        print(f"simulated: {hosts} hosts, {seconds:.0f} s")


if __name__ == "__main__":
    main()
