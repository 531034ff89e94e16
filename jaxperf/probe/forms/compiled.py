"""What --compile-for makes of a file of any other form: rows on what its jitted functions compile to for a GPU."""

import os
import traceback
from collections.abc import Iterable
from functools import cache
from typing import Any

from jaxperf.cards import CARDS, COMPILE_FOR, Card, gpus_in
from jaxperf.probe import failures, jax_internals, jitted, own_code
from jaxperf.probe.case import Failed, Runner, Skipped, Stage
from jaxperf.probe.forms import COMPILED, form_named
from jaxperf.probe.forms.form import Form, stem_of
from jaxperf.probe.outline import marks
from jaxperf.probe.protocol import Address, Facts, Findings, Row, Turn
from jaxperf.probe.timing.timeline import Timeline

_MEMORY, _TIME = "device_memory", "compile"
_ROWS: dict[str, Row] = {
    name: Row(function="", row=None, unit=unit, description=description)
    for name, unit, description in (
        (_MEMORY, "bytes", "The arguments, results and temporaries of one call, on one GPU."),
        ("kernels", "count", "The kernels, copies and library calls that one call launches."),
        ("collective_bytes", "bytes", "The bytes that each GPU gets from the collectives of one call."),
        (_TIME, "seconds", "The CPU time that XLA takes to compile it, without autotuning."),
    )
}
_LEAST_COMPILE_SECONDS = 0.5
# JAX takes this share of a GPU's memory, unless a variable says otherwise.
_USUAL_SHARE, _SHARE_VARIABLES = 0.75, ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")


def _card() -> Card:
    return CARDS[(gpus_in(os.environ[COMPILE_FOR]) or ("", 0))[0]]


class _Tour:
    """Stands in for the worker, and has the file's own form run each of its rows once."""

    def __init__(self, address: Address, timeline: Timeline, rows: Iterable[Row]) -> None:
        self.timeline, self.address = timeline, address
        self._waiting = [address | {"row": row["row"]} for row in rows]
        self._is_done = False

    def offer(self, runner: Runner) -> None:
        subject = runner.subject()
        subject.run(*subject.arguments())

    def advance(self, problem: BaseException | None = None) -> None:
        if problem and "failed" in failures.as_reply(problem, self.address["root"]):
            raise problem
        self._is_done = not self._waiting
        self.address = self._waiting.pop(0) if self._waiting else self.address | {"row": ""}

    def run(self) -> None:
        self.advance()
        while not self._is_done:
            try:
                form_named(self.address["form"]).play(self)
            except Exception as error:
                self.advance(error)
            else:
                self.advance()


def _recorded(address: Address, timeline: Timeline, must_lower: bool) -> Any:
    from jaxperf.probe.gpu.recorder import Recorder

    jax_internals.require("tracing", "jaxprs")
    recorder = Recorder(address["root"], must_lower, cuts_loops=address.get("loop") != "none")
    marks.listen(recorder)
    timeline.on_jax_import.append(lambda: jitted.listen(recorder.on_call))
    own = address | {"form": address["written_as"]}
    form = form_named(own["form"])
    try:
        rows = address.get("written_rows") or form.rows_that_run_it_all(own, timeline)
        for row in {row["cache_key"]: row for row in rows if row.get("cache_key")}.values():
            form.write_cache(own | {"row": row["row"]}, timeline)
        _Tour(own, timeline, rows).run()
    except BaseException as error:
        if not recorder.unseen:
            raise
        # Zeros, or a loop that ended early, may well be the cause.
        places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__))
        own_places = [place for place in places if own_code.is_own(place[0])]
        why = f"the program could not go on ({type(error).__name__})"
        recorder.note_unseen(own_places[-1] if own_places else None, why)
    return recorder


class _Figure(Runner):
    once = True

    def __init__(self, recorder: Any, function: str, figure: str) -> None:
        """Without a function, it is the largest figure of any."""
        self._recorder, self._function, self._figure = recorder, function, figure
        self._compiled: Any = None

    def load(self) -> None:
        if self._function and self._function not in self._recorder.largest:
            raise Skipped("it is not called on this side")
        names = [self._function] if self._function else self._recorder.that_matter()
        self._compiled = max(
            (_compiled(self._recorder, name) for name in names), key=lambda one: one.figures[self._figure]
        )

    def sample(self, calls: int | None) -> Turn:
        return {"value": self._compiled.figures[self._figure]}

    def findings(self) -> Findings:
        if self._figure != _MEMORY or not self._function:
            return {}
        traits, memory = self._compiled.traits, self._compiled.figures[_MEMORY]
        return {"programs": [{"function": self._function, "traits": traits, "memory": memory}]}

    def finish(self) -> Facts:
        from jaxperf.probe.gpu.compiling import fingerprint_of_the_task

        if not (compiled := self._compiled):
            return {}
        if self._figure == _TIME:
            return {"fingerprint": fingerprint_of_the_task(self._recorder.largest[self._function].lowered)}
        facts = Facts(fingerprint=compiled.fingerprint, notes=[])
        if self._figure == _MEMORY:
            shares = (float(os.environ[name]) for name in _SHARE_VARIABLES if os.environ.get(name))
            facts["capacity"] = next(shares, _USUAL_SHARE) * _card().memory
        if self._figure == "kernels":
            facts["notes"] += [f"the compiler warns: {warning}" for warning in compiled.warnings]
        if self._figure != _MEMORY and compiled.has_unknown_trips:
            facts["notes"].append("a loop of unknown length counts as one pass")
        return facts


@cache
def _compiled(recorder: Any, name: str) -> Any:
    from jaxperf.probe.gpu.compiling import compile_for

    try:
        if isinstance(lowered := recorder.largest[name].lowered, Exception):
            raise lowered
        return compile_for(lowered, _card())
    except Skipped:
        raise
    except Exception as error:
        words = f"it does not compile for the GPU, at least without a real one ({type(error).__name__})"
        raise Failed(words, f"{words}: {' '.join(str(error).split())[:400]}") from None


class CompiledForGpu(Form):
    title = "a program to compile for a GPU"
    listing_failure = "it fails"
    _recorder: Any = None

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        recorder, stem = _recorded(address, timeline, must_lower=False), stem_of(address)
        if not (functions := recorder.that_matter()):
            raise Failed("it calls no function that it has given to jax.jit, so there is nothing to compile")
        wanted = [(function, figure) for function in functions for figure in _ROWS]
        if len(functions) > 1:
            wanted.insert(0, ("", _MEMORY))
        return [
            _ROWS[figure]
            | {
                "function": ".".join(filter(None, (stem, function, figure))),
                "row": [function, figure],
                "type": COMPILED,
                "kind": "compiled",
                "exact": figure != _TIME,
                "is_advisory": figure == "kernels",
                "floor": _LEAST_COMPILE_SECONDS if figure == _TIME else 0.0,
                "unseen": recorder.unseen,
            }
            for function, figure in wanted
        ]

    def play(self, stage: Stage) -> None:
        self._recorder = self._recorder or _recorded(stage.address, stage.timeline, must_lower=True)
        stage.offer(_Figure(self._recorder, *stage.address["row"]))


FORM = CompiledForGpu()
