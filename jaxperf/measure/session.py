"""Joins the options to a suite, targets and records, for the measuring commands."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jaxperf.environments.machine import this_machine
from jaxperf.environments.targets import Settings, prepare
from jaxperf.measure.discovery import Listing, discover, select
from jaxperf.measure.paired import PairedComparison, Policy
from jaxperf.measure.suite import Case, builtin_folder, open_suite
from jaxperf.measure.worker import ProcessSide, Side
from jaxperf.options import Options
from jaxperf.records import store
from jaxperf.records.model import Reading, Record, Result
from jaxperf.redact import public, public_settings
from jaxperf.versions.specs import Spec, parse_spec


def _shareable(location: str | Path) -> str:
    """A path as it may be published: relative to the working folder, or only its last part."""
    path = Path(os.path.abspath(location))
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


@dataclass
class Session:
    options: Options

    def __post_init__(self) -> None:
        options = self.options
        self.suite = open_suite(options.suite, options.script_args, options.form, options.timeout)
        self.policy = Policy(options.threshold, options.max_pairs, options.budget)
        self.machine = this_machine(options.machine)

    def spec(self, text: str) -> Spec:
        return parse_spec(text, self.options.jax_repo, self.options.nightly_index)

    @contextmanager
    def sides(self, *specs: Spec) -> Iterator[list[Side]]:
        options = self.options
        settings = Settings(options.device, options.size, tuple(options.extras), options.env)
        with ExitStack() as leases:
            yield [ProcessSide(target) for target in prepare(specs, settings, leases)]

    def listing(self, sides: Sequence[Side]) -> Listing:
        return select(discover(self.suite, sides), self.options.patterns)

    def paired(self, sides: Sequence[Side], cases: Sequence[Case]) -> PairedComparison:
        return PairedComparison(sides[0], sides[1], cases, self.policy)

    def arguments(self) -> tuple[str, ...]:
        """The options that measure the same thing again, fit to be published. A script's arguments come last."""
        options = self.options
        words = []
        if options.suite and self.suite.root != builtin_folder():
            words += ["--suite", _shareable(options.suite)]
        words += [word for extra in options.extras for word in ("--with", public(extra))]
        words += [
            word for pair in public_settings(dict(options.env)).items() for word in ("--env", "=".join(pair))
        ]
        for name in ("form", "device", "size", "threshold"):
            if getattr(options, name) != getattr(Options, name):
                words += [f"--{name}", str(getattr(options, name))]
        return (*words, *(["--", *map(public, options.script_args)] if options.script_args else []))

    def record(
        self,
        kind: Literal["sweep", "confirmation", "comparison"],
        sides: Sequence[Side],
        cases: Sequence[Case],
        rounds: dict[str, list[list[Reading]]],
        results: Sequence[Result] = (),
    ) -> Record:
        return Record(
            kind=kind,
            created=store.now(),
            machine=self.machine,
            targets=tuple(side.info for side in sides),
            benchmarks=tuple(case.info for case in cases if case.name in rounds),
            rounds=rounds,
            results=tuple(results),
            size=self.options.size,
            threshold=self.options.threshold,
            arguments=self.arguments(),
        )
