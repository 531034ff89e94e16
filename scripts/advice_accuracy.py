"""Runs `explain` on programs whose pitfall is known, and on clean ones, and counts the right answers."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

PROGRAMS = tomllib.loads(Path(__file__).with_name("advice_programs.toml").read_text())
_IMPORTS = "import jax, jax.numpy as jnp, numpy as np\n"


def is_right(release: str, name: str, program: str) -> bool:
    lines = (_IMPORTS + program).splitlines()
    expected = {
        (line.partition("# <- ")[2], number) for number, line in enumerate(lines, 1) if "# <- " in line
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text("\n".join(lines) + "\n")
        command = [
            sys.executable,
            "-m",
            "jaxperf",
            "explain",
            release,
            "--suite",
            "program.py",
            "--json",
            "-",
        ]
        started = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        print(f"{name}: failed: {done.stderr[-600:]}")
        return False
    advice = json.loads(done.stdout)["advice"]
    right = (advice[0]["kind"], advice[0]["line"]) in expected if advice else not expected
    said = (
        f"{one['kind']} on line {one['line']}, {one['share']:.0%}, gain {one['gain'] and round(one['gain'], 2)}"
        for one in advice
    )
    print(
        f"{name}: {'right' if right else 'WRONG'} in {time.monotonic() - started:.0f} s: {'; '.join(said) or 'clean'}",
        flush=True,
    )
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("chosen", nargs="*", default=list(PROGRAMS), help="sets, or single programs")
    args = parser.parse_args()
    for group, programs in PROGRAMS.items():
        chosen = [item for item in programs.items() if {group, item[0]} & set(args.chosen)]
        if chosen:
            print(
                f"{group}: {sum(is_right(args.release, *item) for item in chosen)} of {len(chosen)} right",
                flush=True,
            )


if __name__ == "__main__":
    main()
