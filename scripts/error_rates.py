"""How often verdicts are wrong, in seeded runs of the real runner on a simulated machine."""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from jaxperf.measure.stopping import UntilVerdict
from scripts.simulation import Machine, Program, compare, compare_suite

CALL = Program(0.01)
NOISES: dict[str, tuple[Callable[[int], Machine], Program]] = {
    "ordinary": (Machine, CALL),
    "quiet": (lambda seed: Machine(seed, process_spread=0.02, odd_processes=0), CALL),
    "noisy": (lambda seed: Machine(seed, process_spread=0.12, stalls_per_second=0.5), CALL),
    "rare stalls": (Machine, replace(CALL, stall=0.3, period=100)),
    "two speeds, 1.15x apart": (lambda seed: Machine(seed, 0.01, 0), replace(CALL, slow_speed=1.15)),
    "two speeds, 2x apart": (lambda seed: Machine(seed, 0.01, 0), replace(CALL, slow_speed=2)),
    "two speeds, 5x apart": (Machine, replace(CALL, slow_speed=5)),
}


def verdicts(noise: str, ratio: float, seeds: range, stop: UntilVerdict) -> Counter[str]:
    machine, base = NOISES[noise]
    head = replace(base, seconds=base.seconds * ratio, stall=base.stall * ratio)
    return Counter(compare(machine(seed), base, head, stop).verdict for seed in seeds)


def runs_with_an_alarm(noise: str, rows: int, seeds: range, stop: UntilVerdict) -> int:
    machine, program = NOISES[noise]
    found = (compare_suite(machine(seed), program, program, stop, rows) for seed in seeds)
    return sum(any(result.changed for result in results) for results in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--suite-runs", type=int, default=200, help="runs of --rows identical benchmarks")
    parser.add_argument("--noise", choices=NOISES, action="append", help="default: each in turn")
    parser.add_argument("--ratio", type=float, action="append", help="default: 1, 1.15, 1.5 and 2")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--max-pairs", type=int)
    parser.add_argument("--rows", type=int, default=20)
    args = parser.parse_args()
    stop = UntilVerdict(max_pairs=args.max_pairs)
    seeds = range(args.first_seed, args.first_seed + max(args.runs, args.suite_runs))
    for noise in args.noise or NOISES:
        for ratio in args.ratio or (1, 1.15, 1.5, 2):
            print(f"{noise}, {ratio}x: {dict(verdicts(noise, ratio, seeds[: args.runs], stop))}", flush=True)
        alarms = runs_with_an_alarm(noise, args.rows, seeds[: args.suite_runs], stop)
        print(
            f"{noise}: an alarm in {alarms} of {args.suite_runs} runs of {args.rows} benchmarks", flush=True
        )


if __name__ == "__main__":
    main()
