"""What `--help` says about each command. Its examples come before its options."""

import argparse
from typing import Any, NamedTuple


class Command(NamedTuple):
    summary: str
    examples: dict[str, str]
    """Each command line, without the program's name, and what it does."""


COMMANDS = {
    "versions": Command(
        "list the JAX releases that can be measured", {"versions": "list them, with their dates"}
    ),
    "compare": Command(
        "is it really slower? Compare two programs, releases or other targets",
        {
            "compare old.py new.py": "did my edit make it faster?",
            "compare ways.py:first ways.py:second": "which function is faster?",
            "compare current latest --suite train.py": "should I upgrade JAX?",
            "compare 0.4.31 0.4.33 -b ScatterAdd": "a built-in benchmark on two releases",
        },
    ),
    "gate": Command(
        "is this change to my repository slower, by its code or by its packages?",
        {
            "gate": "check my working tree against the default branch",
            "gate HEAD~3 HEAD": "check the last three commits",
            "gate --compile-for h100:8": "check GPU memory and collectives, with no GPU",
        },
    ),
    "bisect": Command(
        "since which release, which package, which commit?",
        {
            "bisect 0.4.28 0.4.34 --suite train.py": "find the release of JAX",
            "bisect python:old-venv python:new-venv --suite train.py": "find the package",
            "bisect HEAD~20 HEAD --suite train.py": "find my commit",
        },
    ),
    "explain": Command(
        "why is it slow, and what brings the speed back?",
        {
            "explain train.py": "why is it slow?",
            "explain old.py new.py": "why is the new one slower?",
            "explain 0.4.31 0.4.33 --suite train.py": "why did the upgrade make it slower?",
        },
    ),
    "reduce": Command(
        "write a short program in plain JAX that shows the same slowdown",
        {"reduce 0.4.31 0.4.33 --suite train.py --out reduced.py": "write a file for a bug report"},
    ),
    "tune": Command(
        "which release, flags and options are fastest for my program?",
        {
            "tune train.py": "try the settings in my environment",
            "tune 0.4.31..0.5.3 --suite train.py": "rank these releases too",
        },
    ),
    "run": Command(
        "measure releases or commits into a history",
        {
            "run new": "measure what my project tracks and has not measured",
            "run 0.6.0..0.6.2 --suite train.py": "measure my script on these releases",
        },
    ),
    "publish": Command("write the history as a static site", {"publish": "write it to .asv/html"}),
    "preview": Command("serve that site on this machine", {"preview": "serve it, and print its address"}),
    "export": Command(
        "write a comparison as files for `asv show` and `asv compare`",
        {"export --out asv-files": "write the files for the latest comparison"},
    ),
    "init": Command(
        "set up a gate and a history for your project",
        {"init": "set up this repository", "init tracker --with diffrax": "set up a new folder"},
    ),
    "pins": Command(
        "list the upgrades of JAX between two commits of your project",
        {"pins main HEAD": "which JAX does main pin, and which does my branch?"},
    ),
    "cache": Command(
        "list or prune the cached environments",
        {"cache list": "show what the cache holds", "cache prune --max-size 5GB": "trim it"},
    ),
}


class ParserWithExamples(argparse.ArgumentParser):
    def __init__(self, *, examples: dict[str, str] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._examples = examples

    def format_help(self) -> str:
        if not self._examples:
            return super().format_help()
        width = max(map(len, self._examples))
        lines = (f"  jaxperf {words:{width}}  # {what}\n" for words, what in self._examples.items())
        return f"examples:\n{''.join(lines)}\n{super().format_help()}"


def first_examples(*names: str) -> dict[str, str]:
    return dict(next(iter(COMMANDS[name].examples.items())) for name in names)
