"""Programs as targets, as in `compare old.py new.py`. Each side then runs a file or a function of its own."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from jaxperf.errors import JaxperfError
from jaxperf.options import Options
from jaxperf.probe.forms.form import stem_of
from jaxperf.probe.protocol import Address, Row
from jaxperf.suites.suite import Rival, Suite, SuiteFile, open_suite

_PROGRAM = re.compile(r"(?!git:|python:|wheels:).+\.(py|ipynb)(:.+)?")


def with_programs(options: Options, targets: Sequence[str]) -> Options:
    """If the targets are programs, return options whose suite is the first of them."""
    if options.programs or not (programs := tuple(filter(_PROGRAM.fullmatch, targets))):
        return options
    if other := next((target for target in targets if target not in programs), None):
        raise JaxperfError(
            f"{programs[0]} is a program, and {other} is not. Name only programs, with `--jax {other}` if they are "
            f"to run there. To compare two environments, name both, with `--suite {programs[0]}`."
        )
    if options.suite:
        raise JaxperfError(f"The target {programs[0]} is the program to measure. Leave out --suite.")
    return replace(options, suite=programs[0], programs=programs)


def _joint_stem(entries: Sequence[SuiteFile]) -> str:
    files = dict.fromkeys(stem_of(entry.address) for entry in entries)
    parts = dict.fromkeys(entry.address["part"] for entry in entries if "part" in entry.address)
    return ".".join("_vs_".join(names) for names in (files, parts) if names)


def _shared_rows(entries: Sequence[SuiteFile], stem: str) -> list[Row] | None:
    first, *others = (entry.form.rows(entry.address | {"stem": stem}, entry.source) for entry in entries)
    names = [{row["function"] for row in rows} for rows in others if rows]
    return first and [row for row in first if all(row["function"] in known for known in names)]


def open_programs(options: Options) -> Suite:
    """Return the suite of the options. Where they name several programs, it holds each as a rival."""
    reading = options.script_args, options.form, options.timeout, options.loop
    if len(set(options.programs)) < 2:
        return open_suite(options.suite, *reading)
    suites = {text: open_suite(text, *reading) for text in options.programs}
    entries = [suite.entries[0] for suite in suites.values()]
    if len({entry.address["form"] for entry in entries}) > 1:
        readings = ", and ".join(f"{text} is {suite.entries[0].form.title}" for text, suite in suites.items())
        raise JaxperfError(
            f"Their rows cannot be matched: {readings}. Read all alike, as with --form script."
        )
    top, stem = os.path.commonpath([suite.root for suite in suites.values()]), _joint_stem(entries)
    unset = Address(form="", file="", module="", content=None, part="")
    rivals = {
        text: Rival(
            suite.root, replace(entry, address=unset | entry.address), os.path.relpath(suite.root, top)
        )
        for (text, suite), entry in zip(suites.items(), entries, strict=True)
    }
    joint = replace(entries[0], address=entries[0].address | {"stem": stem}, rows=_shared_rows(entries, stem))
    return replace(suites[options.programs[0]], entries=(joint,), others=(), rivals=rivals)
