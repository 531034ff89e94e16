"""Presses Ctrl-C at random moments in every command, and looks for tracebacks, hangs, strays and damaged files."""

import argparse
import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import json5
import psutil

HERE = Path(__file__).parents[1]
PROGRAM = ["--suite", str(HERE / "examples/table_walk.py")]
# Each command with the seconds over which its interrupts are spread.
COMMANDS = {
    "versions": (["versions"], 1.0),
    "compare": (["compare", "0.4.31", "0.4.33", *PROGRAM], 6.0),
    "bisect": (["bisect", "0.4.30", "0.4.33", *PROGRAM], 6.0),
    "explain": (["explain", "0.4.31", "0.4.33", *PROGRAM], 6.0),
    "reduce": (["reduce", "0.4.31", "0.4.33", *PROGRAM], 6.0),
    "tune": (["tune", "0.4.33", *PROGRAM], 6.0),
    "run": (["run", "0.4.31..0.4.33", "--again", "--rounds", "1", *PROGRAM], 6.0),
    "publish": (["publish", "--results", str(HERE / "docs/history"), "--out", "site"], 5.0),
    "preview": (["preview", "--out", "site", "--port", "0"], 1.0),
    "export": (["export", "--out", "exported"], 1.0),
    "init": (["init", "project"], 0.3),
    "pins": (["pins", "HEAD", "HEAD"], 0.6),
    "cache": (["cache", "list"], 0.3),
}
# Until Python has started, Ctrl-C is the interpreter's to handle.
_START_SECONDS = 0.1
_HANG_SECONDS = 5.0
_MARK = "INTERRUPTED_RUN"


def strays(mark: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get(_MARK) == mark)
    return found


def damage(folder: Path) -> Iterator[str]:
    for path in (*folder.rglob("*.json"), *folder.rglob("*.json.gz")):
        # asv's configuration may hold comments.
        parse = json5.loads if path.name == "asv.conf.json" else json.loads
        try:
            parse(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        except (OSError, EOFError, ValueError):
            yield f"{path} is damaged"
    listed = json.loads((folder / "site/.jaxperf-site").read_bytes())
    yield from (f"the site lacks {name}" for name in listed if not (folder / "site" / name).exists())


def interrupt(words: list[str], after: float, folder: Path) -> tuple[float | None, list[str]]:
    """How long it took to stop, or None if it had already ended, and what went wrong."""
    mark = uuid.uuid4().hex
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, "-m", "jaxperf", *words],
            cwd=folder,
            env=os.environ | {_MARK: mark},
            stdout=printed,
            stderr=printed,
            process_group=0,
            # A shell starts background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with suppress(subprocess.TimeoutExpired):
            process.wait(after)
            return None, []
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        pressed, problems = time.monotonic(), []
        try:
            process.wait(_HANG_SECONDS)
        except subprocess.TimeoutExpired:
            problems.append("it hung")
            process.kill()
        seconds = time.monotonic() - pressed
        _, left = psutil.wait_procs(strays(mark), 1)
        problems += [f"it left {stray.cmdline()}" for stray in left if stray.status() != psutil.STATUS_ZOMBIE]
        printed.seek(0)
        text = printed.read()
    problems += [text] * ("Traceback" in text or "Exception ignored" in text)
    return seconds, [*problems, *damage(folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", choices=COMMANDS)
    args = parser.parse_args()
    moments, names, delays, faults = random.Random(args.seed), args.only or list(COMMANDS), list[float](), 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", HERE, folder], check=True)
        for words in (COMMANDS["publish"][0], [*COMMANDS["compare"][0], "-b", "first_call", "--watch", "0"]):
            subprocess.run([sys.executable, "-m", "jaxperf", *words], cwd=folder, capture_output=True)
        while len(delays) < args.count:
            words, span = COMMANDS[name := moments.choice(names)]
            shutil.rmtree(folder / "project", ignore_errors=True)
            seconds, problems = interrupt(words, after := _START_SECONDS + moments.uniform(0, span), folder)
            delays += [] if seconds is None else [seconds]
            faults += bool(problems)
            for problem in problems:
                print(f"{name} after {after:.2f} s: {problem}", flush=True)
    print(f"{faults} of {len(delays)} interrupts went wrong. The slowest stop took {max(delays):.1f} s.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
