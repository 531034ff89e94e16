"""Times commands in this checkout and in an older one, in turns. Environments should be cached already."""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

HERE = Path(__file__).parents[1]
ASV = ["asv", "continuous", "-b", "ScatterAdd|RowIteration"]
COMMANDS = {
    "suite-old": ["jaxperf", "compare", "0.4.31", "0.4.33"],
    "suite-new": ["jaxperf", "compare", "0.12.0", "0.12.1"],
    "asv-rows": [*ASV, "0.4.8", "0.4.9"],
    "asv-scatter": [*ASV, "0.4.31", "0.4.33"],
    "asv-quiet": [*ASV, "0.12.0", "0.12.0.1"],
    "script": ["jaxperf", "compare", "0.4.31", "0.4.33", "--suite", "examples/train.py"],
    "explain": ["jaxperf", "explain", "0.4.31", "0.4.33", "--suite", "examples/table_walk.py"],
    "compare": ["jaxperf", "compare", "0.4.31", "0.4.33", "--suite", "examples/table_walk.py"],
}


def resident(process: psutil.Process) -> int:
    """Of a process and all below it. Pages that forks share are counted for each, so it is an upper bound."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += member.memory_info().rss
    return total


def answer(printed: str, document: Path) -> str:
    if not document.exists():
        return str(re.findall(r"^\| ([+-]) .*\| +([\d.]+) \| (.*?) *\|$", printed, re.MULTILINE))
    found = json.loads(document.read_text())
    if "phase" in found:
        return f"{found['name']}, {found['phase']}, {[way['setting'] for way in found['workarounds']]}"
    if "steps" in found:
        return str([(step["name"], step["before"], step["after"]) for step in found["steps"]])
    return f"{dict(Counter(r['verdict'] for r in found['results']))}, {sum(r['pairs'] for r in found['results'])} pairs"


def timed(checkout: Path, words: list[str], working_folder: Path) -> str:
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "printed"), "w+") as printed:
        document = Path(folder, "answer.json")
        if words[0] == "jaxperf":
            keeping = {"explain": ["--out", folder], "compare": ["--results", folder]}.get(words[1], [])
            words = [*words, "--json", str(document), *keeping]
        started, peak = time.monotonic(), 0
        process = psutil.Popen(
            [checkout / ".venv/bin/python", "-m", *words],
            cwd=working_folder,
            stdout=printed,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            peak = max(peak, resident(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        seconds = time.monotonic() - started
        printed.seek(0)
        return f"{seconds:.1f} s, {peak / 1e9:.1f} GB at most: {answer(printed.read(), document)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("older", type=Path, help="a checkout in which ./run has made .venv")
    parser.add_argument(
        "commands",
        nargs="+",
        help=f"any of {', '.join(COMMANDS)}, or a whole command such as 'jaxperf compare ...'",
    )
    parser.add_argument("--folder", type=Path, help="where to run them (each checkout)")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    checkouts = [("this", HERE), ("older", args.older.resolve())]
    for name in args.commands:
        words = COMMANDS.get(name) or shlex.split(name)
        for _ in range(args.repeats):
            for label, checkout in checkouts:
                print(f"{name}, {label}: {timed(checkout, words, args.folder or checkout)}", flush=True)
            checkouts.reverse()


if __name__ == "__main__":
    main()
