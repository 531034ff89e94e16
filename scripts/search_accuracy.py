"""How often `bisect` is right, in seeded searches of 56 releases on a simulated machine."""

import argparse
import random

from scripts import simulation

RELEASES = 56


def search_is_right(seed: int, steps: int, scan: bool = False) -> bool:
    """Whether it reports exactly the planted 1.3x steps, each between the right neighbours, and no others."""
    planted = sorted(random.Random(-seed).sample(range(1, RELEASES), steps))
    history = [0.01 * 1.3 ** sum(step <= release for step in planted) for release in range(RELEASES)]
    search = simulation.search(simulation.Machine(seed), history)
    found = search.scan(RELEASES - 1) if scan else search.bisect(RELEASES - 1)[1]
    return sorted((step.before, step.after) for step in found) == [(step - 1, step) for step in planted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=1000)
    searches = parser.parse_args().searches
    for title, steps, scan in (
        ("one step", 1, False),
        ("two steps", 2, False),
        ("flat", 0, False),
        ("flat, --scan", 0, True),
    ):
        print(
            f"{title}: {sum(search_is_right(seed, steps, scan) for seed in range(searches))} of {searches} right"
        )


if __name__ == "__main__":
    main()
