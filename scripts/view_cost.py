"""What the private view adds to a comparison when many data files lie beside the script."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """
import pathlib
import jax.numpy as jnp
data = pathlib.Path("data/0/0.bin").read_bytes()
pathlib.Path("model.txt").write_text(str(jnp.ones(len(data)).sum()))
"""
VIEWS = {"overlay": {}, "mirror": {"JAXPERF_NO_OVERLAY": "1"}}
FILES_IN_A_FOLDER = 1000


def make_project(folder: Path, files: int, size: int) -> Path:
    for number in range(files):
        path = folder / f"data/{number // FILES_IN_A_FOLDER}/{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(size))
    (folder / "train.py").write_text(SCRIPT)
    return folder


def seconds_of(project: Path, release: str, variables: dict[str, str]) -> float:
    """A fixed number of pairs, so that the noise of a verdict does not count as the view's cost."""
    words = ["compare", release, release, "--suite", "train.py", "--threshold", "3", "--max-pairs", "5"]
    started = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "jaxperf", *words],
        cwd=project,
        env=os.environ | variables,
        check=True,
        capture_output=True,
    )
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--size", type=int, default=100_000, help="of each file, in bytes")
    parser.add_argument("--release", default="0.4.33")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        projects = {
            count: make_project(Path(folder, str(count)), count, args.size) for count in (1, args.files)
        }
        os.sync()
        for view, variables in [*VIEWS.items()] * args.repeats:
            for count, project in projects.items():
                print(
                    f"{view}, {count} files: {seconds_of(project, args.release, variables):.1f} s", flush=True
                )


if __name__ == "__main__":
    main()
