"""The options that mean the same on every measuring command."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from jaxperf.cards import CARDS
from jaxperf.cli.accepted import read_accepted
from jaxperf.errors import JaxperfError
from jaxperf.options import Options
from jaxperf.probe.forms import MODULES
from jaxperf.project import find_project
from jaxperf.suites.finding import find_suite
from jaxperf.suites.rivals import with_programs
from jaxperf.targets.current import CURRENT, usual_device
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.reader import OneSided, SpecReader

TARGET_HELP = (
    "a JAX release, current, NAME==VERSION, 'A,jaxlib==B', git:REV, '.', python:PATH, wheels:PATH or nightly"
)
PROGRAM_HELP = "a program, as FILE or FILE:FUNCTION"


class _OneSuite(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, *_: Any
    ) -> None:
        if args.suite not in (None, value):
            parser.error(
                f"--suite is given twice. To measure both, name their folder. To compare them with each other, run: "
                f"jaxperf compare {args.suite} {value}"
            )
        args.suite = value


def add_measuring(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after -- go to a plain script."
    add = parser.add_argument_group("what to measure").add_argument
    add_list = partial(add, action="append", default=[])
    add_list("-b", "--bench", metavar="REGEX", help="measure only the rows whose names match")
    add(
        "--suite",
        action=_OneSuite,
        metavar="PATH",
        help="a folder, script, notebook, test or benchmark file, or a module",
    )
    add("--form", choices=list(MODULES), help="how to read the file, if the guess is wrong")
    add(
        "--loop",
        metavar="FILE:LINE",
        help="a script's main loop, if the guess is wrong; none runs it to its end",
    )
    add_list("--with", dest="extras", metavar="PACKAGE", help="also install this package; may be repeated")
    add_list("-r", "--requirements", metavar="FILE", help="also install this requirements file or lock file")
    add(
        "--jax",
        metavar="VERSION",
        help="the JAX on which programs, revisions or a library run; may be current",
    )
    add("--repo", metavar="PATH_OR_URL", help="the library's git repository")
    add("--python", metavar="X.Y", help="the Python to build environments with")
    add("--list", action="store_true", help="list the rows, and measure nothing")
    add_list("--env", metavar="NAME=VALUE", help="set a variable, such as XLA_FLAGS")
    add_list(
        "--public",
        metavar="NAME",
        help="let records show the value of this variable or script option; all shows every one",
    )
    add_list("--writable", metavar="PATH", help="let your code really write to this folder or file")
    add(
        "--in-place",
        action="store_true",
        help="run your code in the real folder, with no guard on its writes",
    )
    add(
        "--device",
        choices=["cpu", "gpu"],
        help="default: gpu for an environment of yours that uses one, else cpu",
    )
    add(
        "--compile-for",
        metavar="CARD[:N]",
        help=f"do not time it, but compile it for these GPUs, which need not be here: {', '.join(CARDS)}, or none",
    )
    add("--cluster", metavar="ADDRESS", help="measure on this Dask cluster")
    add("--size", choices=["default", "full"], help="the size of the built-in studies")
    add = parser.add_argument_group("how sure to be").add_argument
    add(
        "--threshold",
        metavar="RATIO",
        type=float,
        help="the smallest ratio that counts as a change (default: %(default)g)",
    )
    add("--max-pairs", metavar="N", type=int, help="call a row `unsure` after this many pairs of processes")
    add(
        "--budget",
        metavar="SECONDS",
        type=float,
        help="call a row `unsure` after this much measuring (default: %(default)g)",
    )
    add("--timeout", metavar="SECONDS", type=float, help="fail a call that takes longer than this")
    add(
        "--watch",
        metavar="SECONDS",
        type=float,
        help="how long to look for costs that come rarely (default: up to 5)",
    )
    add("--time-limit", metavar="SECONDS", type=float, help="stop the whole command, and report what it has")
    parser.set_defaults(threshold=Options.threshold, budget=Options.budget)
    parser.add_argument("--json", metavar="FILE", help="also write JSON; - is standard output")


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jax-repo", metavar="PATH_OR_URL", help="a clone of JAX")


def add_two_targets(
    parser: argparse.ArgumentParser,
    head: str,
    head_nargs: Literal["?"] | None = None,
    base: str = TARGET_HELP,
) -> None:
    parser.add_argument("base", help=base)
    parser.add_argument("head", nargs=head_nargs, help=f"the same; {head}")
    add_for_any_target(parser)


def add_for_any_target(parser: argparse.ArgumentParser) -> None:
    add_measuring(parser)
    add_sources(parser)
    parser.add_argument("--nightly-index", metavar="URL", help="the index for a `nightly` target")


def add_for_one_side(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument_group("one side only").add_argument, action="append", default=[])
    for side in ("base", "head"):
        add(f"--{side}-env", metavar="NAME=VALUE", help=f"set a variable on {side} only")
        add(
            f"--{side}-with",
            metavar="PACKAGE",
            help=f"install this package, folder or git:REV on {side} only",
        )


def one_sided(args: argparse.Namespace) -> tuple[OneSided, OneSided]:
    return (
        OneSided(variables_from(args.base_env), args.base_with),
        OneSided(variables_from(args.head_env), args.head_with),
    )


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--results", metavar="DIR", type=Path, help="where records are kept (default: .asv/results)"
    )
    parser.add_argument(
        "--machine", metavar="NAME", help="this machine's name in the records (default: its host name)"
    )


def variables_from(settings: list[str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise JaxperfError(f"{setting!r} sets nothing. Write NAME=VALUE.")
        variables = merged(variables, {name: value})
    return variables


def check_writable(*files: str | None) -> None:
    """Refuse an output path that cannot be written, before minutes go on measuring."""
    for path in (Path(file) for file in files if file and file != "-"):
        if path.is_dir() or not path.absolute().parent.is_dir():
            raise JaxperfError(f"Cannot write {path}. Name a file in a folder that exists.")


def refuse_to_compile(options: Options, what: str) -> None:
    if options.compile_for:
        raise JaxperfError(
            f"{what} needs run times, and compiling for a GPU gives none. Add --compile-for none."
        )


def options_from(args: argparse.Namespace, may_be_programs: Sequence[str] = ()) -> Options:
    """`may_be_programs` are the targets, for a command that takes programs as such."""
    check_writable(args.json)
    project = find_project()
    given = {field.name: vars(args)[field.name] for field in fields(Options) if field.name in vars(args)}
    if programs := with_programs(Options(suite=args.suite), may_be_programs).programs:
        given |= {"suite": programs[0], "programs": programs}
    given |= {
        name: given.get(name) or getattr(project, name) for name in ("suite", "device", "size", "results")
    }
    given["extras"] = (*project.extras, *args.extras)
    given["writable"] = (*project.writable, *args.writable)
    given["requirements"] = args.requirements or project.requirements
    given["script_args"] = args.script_args or (() if args.suite or programs else project.arguments)
    card = (args.compile_for or project.compile_for or "none").strip().lower().removesuffix(":1")
    given["compile_for"] = None if card == "none" else card
    given["exclude"] = () if args.suite or programs else project.exclude
    given["branch"] = next(iter(project.branches), None)
    given["env"] = variables_from(args.env)
    given["public"] = [name.lstrip("-") for name in args.public]
    given["accept"] = read_accepted(given["accept"]) if given.get("accept") else {}
    options = Options(**given)
    targets = [text for name in ("base", "head", "good", "bad") if (text := vars(args).get(name))]
    targets += re.findall(r"^git:[^.,]+", vars(args).get("versions", ""))
    if not (args.device or options.device == "gpu" or options.compile_for):
        options = replace(options, device=usual_device([options.jax or CURRENT] if programs else targets))
    # The built-in benchmarks would run none of a revision's code.
    if not options.suite and any(map(SpecReader(options).tree, targets)):
        return replace(options, suite=find_suite(Path()))
    return options
