"""A file with `run(*args)` and optionally `setup()`: its first call, its peak memory and its steady call."""

import ast
import sys
from functools import cached_property, partial
from typing import Any

from jaxperf.errors import JaxperfError
from jaxperf.probe import identity, jitted, programs, runtime
from jaxperf.probe.case import Runner, Stage, Subject
from jaxperf.probe.forms import given_arguments, syntax
from jaxperf.probe.forms.form import Claim, Form, Source, stem_of
from jaxperf.probe.protocol import Address, Facts, Row, Turn
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.sampler import BlockingRunner, CallRunner
from jaxperf.probe.timing.timeline import Timeline


class _Program:
    """The imported file, which the three rows of one process share."""

    def __init__(self, address: Address, timeline: Timeline) -> None:
        import inspect

        variables = programs.execute(address, "jaxperf_program")
        run = variables[address.get("part") or "run"]
        self._setup = variables.get("setup", lambda: None)
        self._spread = not (inspect.isfunction(run) and not inspect.signature(run).parameters)
        self._args = self._new_arguments()
        identity.verify()
        self.subject = Subject(run, self._arguments)
        self.timeline = timeline
        self.donates = False
        self.facts: Facts = {}
        """What its first call showed."""

    def _new_arguments(self) -> tuple[Any, ...]:
        made = self._setup()
        waiting.block_arguments(made)
        if made is None or not self._spread:
            return ()
        return tuple(made) if isinstance(made, (tuple, list)) else (made,)

    def _arguments(self) -> tuple[Any, ...]:
        leaves = sys.modules["jax"].tree_util.tree_leaves(self._args)
        if any(leaf.is_deleted() for leaf in leaves if hasattr(type(leaf), "is_deleted")):
            self.donates = True
            self._args = self._new_arguments()
        return self._args

    @cached_property
    def first_runner(self) -> CallRunner:
        (runner := BlockingRunner(self.subject, self.timeline, once=True)).load()
        return runner

    @cached_property
    def first_call(self) -> float:
        seconds = self.first_runner.sample(None)["value"]
        first, self.first_runner.result = self.first_runner.finish(), None
        self.facts = {"finite": first["finite"], "values": first["values"]}
        return seconds

    @cached_property
    def peak_memory(self) -> float:
        """The peak memory over the first two calls, whichever rows were asked for."""
        _ = self.first_call
        waiting.block(self.subject.run(*self._arguments()))
        waiting.wait_for_devices()
        return runtime.peak_memory()


class _ProgramRunner(Runner):
    def __init__(self, program: _Program, row: str) -> None:
        self._program, self._row = program, row
        self._steady: CallRunner | None = None
        self.once = row != "steady_call"

    def load(self) -> None:
        program = self._program
        # The sides load at once, so all but the timed call happens here.
        _ = program.first_runner if self._row == "first_call" else program.peak_memory
        if not self.once:
            self._steady = BlockingRunner(
                program.subject, program.timeline, calls_per_setup=program.donates or None, is_warm=True
            )
            self._steady.load()

    def sample(self, calls: int | None) -> Turn:
        return self._steady.sample(calls) if self._steady else {"value": getattr(self._program, self._row)}

    def finish(self) -> Facts:
        facts: Facts = self._steady.finish() if self._steady else {}
        return facts | self._program.facts

    def subject(self) -> Subject:
        return self._program.subject


def _needs_given_arguments(address: Address) -> bool:
    tree = syntax.parse(programs.path_of(address).read_bytes() if address["file"] else "")
    return given_arguments.are_needed(tree, address["part"])


def _offer_a_call(stage: Stage, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
    """A first call on copies shows whether the function donates its arguments."""
    import jax

    identity.verify()
    run = (lambda args, options: function(*args, **options)) if options else function
    given: Any = (args, options) if options else args
    waiting.block(run(*(copies := jitted.copied(given))))
    donates = any(
        isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in jax.tree_util.tree_leaves(copies)
    )
    subject = Subject(run, lambda: jitted.copied(given) if donates else given)
    stage.offer(BlockingRunner(subject, stage.timeline, calls_per_setup=donates or None))


def _has_run(tree: ast.Module) -> bool:
    names = syntax.bound_names(tree)
    functions = {
        node.name: node for node in syntax.on_import(tree.body) if isinstance(node, syntax.FUNCTIONS)
    }
    if "run" not in names:
        return False
    if "setup" in names:
        return "setup" not in functions or not syntax.required_arguments(functions["setup"])
    # A file that calls `run` or its own `main` as it is imported is doing its work right there.
    calls = (node.func for node in syntax.on_import(tree.body) if isinstance(node, ast.Call))
    if any(isinstance(call, ast.Name) and call.id in ("run", "main") for call in calls):
        return False
    if "run" in functions:
        return not syntax.required_arguments(functions["run"])
    return isinstance(last := tree.body[-1], ast.Assign) and ast.unparse(last.targets[0]) == "run"


class RunFunction(Form):
    title = "a file with run()"
    looks_for = "a function called run"
    part_mark = ":"
    _program: _Program | None = None

    def claim(self, source: Source) -> Claim:
        if not _has_run(source.tree):
            return Claim.NO
        return Claim.PLAUSIBLE if syntax.main_does_more(source.tree, ("run", "setup")) else Claim.LIKELY

    def claim_in_folder(self, source: Source) -> Claim:
        return Claim.LIKELY if _has_run(source.tree) else Claim.NO

    def rows(self, address: Address, source: Source | None) -> list[Row]:
        function = address.get("part") or "run"
        if source and address.get("part") and function not in syntax.bound_names(source.tree):
            raise JaxperfError(
                f"{source.path} does not define {function!r} at its top level. Name a function that it does."
            )
        stem = stem_of(address) + ("" if function == "run" or "stem" in address else f".{function}")
        rows: list[Row] = [
            {
                "function": f"{stem}.first_call",
                "row": "first_call",
                "kind": "first_call",
                "description": "The first call in a fresh process, with tracing and compilation.",
                "is_cold": True,
            },
            {
                "function": f"{stem}.peak_memory",
                "row": "peak_memory",
                "unit": "bytes",
                "type": "peakmemory",
                "description": "The peak resident memory of a fresh process, over two calls.",
                "is_cold": True,
            },
            {
                "function": f"{stem}.steady_call",
                "row": "steady_call",
                "kind": "steady_call",
                "description": "A call once everything is compiled.",
            },
        ]
        if source and address.get("part") and given_arguments.are_needed(source.tree, function):
            # All that the file does before that call would count in a first call and in the peak of memory.
            rows = [rows[-1] | {"notes": ["on the arguments that the file gives it"]}]
        return [row | {"one_run": True} for row in rows]

    def whole_row(self, row: Any) -> Any:
        return "steady_call" if row == "first_call" else row

    def play(self, stage: Stage) -> None:
        address = stage.address
        if (name := address.get("part")) and not self._program and _needs_given_arguments(address):
            given_arguments.at_its_first_call(address, name, partial(_offer_a_call, stage))
            return
        self._program = self._program or _Program(stage.address, stage.timeline)
        stage.offer(_ProgramRunner(self._program, stage.address["row"]))


FORM = RunFunction()
