"""The worker process: one JSON request a line on one pipe, one reply a line on another.

A form runs the user's program, which calls back here when it reaches a timed part. Requests are then served
from within that call, so the part is timed in the very state, and on the very thread, that the program gave it.
Standard output is left to the program.
"""

import faulthandler
import json
import os
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TextIO

from jaxperf.probe import (
    edits,
    failures,
    forked,
    identity,
    jax_internals,
    jax_options,
    runtime,
    view,
)
from jaxperf.probe.case import CannotRide, Runner, Skipped
from jaxperf.probe.forms import form_named
from jaxperf.probe.protocol import PROGRAMS, Address, Findings, Question, Reply, Request
from jaxperf.probe.sharing import SharedMachine
from jaxperf.probe.timing import compilation_cache, printing
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.timeline import Timeline

_HOOKS_OF_A_QUESTION: dict[str, tuple[jax_internals.Hook, ...]] = {
    "phase": ("events", "jitted"),
    "profile": (),
    "texts": ("tracing", "jitted"),
    "lines": ("tracing", "jitted", "jaxprs"),
    "account": ("events", "stages", "tracing", "jaxprs", "operations", "arrays", "log", "programs"),
    "temporaries": ("programs",),
    "program": ("tracing", "jitted", "jaxprs"),
    "effects": (),
}


class Worker:
    def __init__(self, requests: TextIO, replies: TextIO) -> None:
        self.address: Address = {"form": "", "file": ""}
        self.timeline = Timeline()
        self.timeline.on_jax_import += [jax_options.apply, compilation_cache.take_over]
        self._requests, self._replies = requests, replies
        self._received, self._working_folder = 0.0, os.getcwd()
        self._closing: Reply | None = None
        """The answer to `finish`. It is held back until the program has had its chance to fail the row."""
        self._phases: dict[str, float | Exception] = {}
        self._jit_watch: Any = None
        self._accountant: Any = None
        self._witness: Any = None
        self._temporaries: Any = None
        self._answer: Callable[[], Findings] = Findings
        self._hooks: Any = None
        self._is_to_freeze = False

    def _receive(self) -> Request:
        if not (line := self._requests.readline()):
            os._exit(0)
        self._received = time.perf_counter()
        request: Request = json.loads(line)
        if address := request.get("address"):
            arguments = list(map(view.inside, address.get("arguments", [])))
            self.address = address | {"root": view.inside(address["root"]), "arguments": arguments}
            if form_named(address["form"]).sees_the_working_folder and self._working_folder not in sys.path:
                sys.path.append(self._working_folder)
        if "reusable" in request and PROGRAMS in os.environ and not programs.folder:
            programs.begin(Path(os.environ[PROGRAMS]), request["reusable"])
        if "sightings" in request:
            from jaxperf.probe.rehearsal import hooks

            self._hooks = hooks.watch(request["sightings"], map(view.inside, request["folders"]))
        return request

    def _watch_jit(self) -> None:
        from jaxperf.probe.inspection.subjects import JitWatch

        self._jit_watch = JitWatch()
        self.timeline.on_jax_import.append(self._jit_watch.start)

    def _send(self, reply: Reply) -> None:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        seconds = time.perf_counter() - self._received
        line = json.dumps(
            {**reply, "seconds": seconds, "freeze": self._is_to_freeze, "is_spoiled": programs.is_spoiled}
        )
        if self._hooks:
            self._hooks.flush()
        self._replies.write(view.outside(line) + "\n")

    def _attempt(self, action: Callable[[], Reply]) -> Reply:
        try:
            return action()
        except CannotRide:
            return {"cannot_ride": True}
        except BaseException as error:
            return failures.as_reply(error, self.address.get("root", ""))

    def _prepare(self, runner: Runner) -> Reply:
        if not (question := self.address.get("question")):
            runner.load()
        elif question["about"] == "account":
            subject = runner.subject()
            self._answer = cache(lambda: Findings(accounts=self._accountant.accounts(subject, runner.once)))
            if question.get("at_once"):
                self._answer()
        elif question["about"] == "temporaries":
            found = self._temporaries.findings(runner.subject())
            self._answer = lambda: found
        elif question["about"] == "effects":
            subject = runner.subject()
            self._answer = lambda: Findings(testimony=self._witness.testimony(subject, runner.once))
        elif question["about"] != "phase":
            from jaxperf.probe.inspection.inspector import prepare

            self._answer = prepare(runner.subject(), question, self._jit_watch)
        forked.before_timing(
            runner.once if not question else question["about"] == "phase" or question.get("cold", False)
        )
        return {"once": runner.once or bool(question), "core": runtime.current_core()}

    def _phase(self, runner: Runner, question: Question) -> float:
        from jaxperf.probe.inspection.phases import Phases

        if not self._phases:
            self._phases = Phases(runner.subject(), self.timeline, question.get("mean_of", 0)).measure(
                question["phases"]
            )
        if isinstance(value := self._phases[question["phase"]], Exception):
            raise value
        return value

    def _stand_still(self, reply: Reply) -> Request:
        line = json.dumps({**reply, "freeze": True, "seconds": time.perf_counter() - self._received})
        self._replies.write(line + "\n")
        return self._receive()

    def _turn(self, runner: Runner, request: Request) -> Reply:
        if "is_sliced" not in request:
            return {"turn": runner.sample(request.get("calls"))}
        machine = SharedMachine(request, self.timeline, self._stand_still)
        with machine.in_use():
            turn = runner.sample(None)
        return {"turn": turn, "is_crowded": machine.is_crowded}

    def _sample(self, runner: Runner, request: Request) -> Reply:
        runtime.move_to_core(request.get("core"))
        if not (question := self.address.get("question")):
            with programs.in_a_turn():
                reply = self._turn(runner, request)
            reply["findings"] = runner.findings()
        elif question["about"] == "phase":
            reply = Reply(turn={"value": self._phase(runner, question)})
        else:
            with programs.in_a_turn():
                reply = Reply(turn={"value": 0.0}, findings=self._answer())
        return reply | {"core": runtime.current_core()}

    def _finish(self, runner: Runner) -> Reply:
        facts = runner.finish()
        identity.verify_if_loaded()
        if notes := compilation_cache.notes():
            facts["notes"] = [*facts.get("notes", []), *notes]
        return {"facts": facts | {"reused": bool(programs.loads)}}

    def offer(self, runner: Runner) -> None:
        self._is_to_freeze = runner.is_frozen_between_turns
        self._send(self._attempt(partial(self._prepare, runner)))
        while (request := self._receive())["do"] != "finish":
            self._send(self._attempt(partial(self._sample, runner, request)))
        self._closing = self._attempt(partial(self._finish, runner))

    def _tell_pace(self, seconds: float) -> None:
        self.timeline.on_pace = None
        self._replies.write(json.dumps(Reply(pace=seconds)) + "\n")
        self._requests.readline()

    def _between_rows(self, request: Request) -> Reply:
        if request["do"] == "identify":
            import jax  # noqa: F401

            identity.verify()
        elif request["do"] == "discover":
            self.timeline.on_pace = self._tell_pace if request.get("wants_the_pace") else None
            listing = form_named(self.address["form"]).listing(self.address, self.timeline)
            return listing | {"importing": self.timeline.split(self._received, time.perf_counter())["import"]}
        elif request["do"] == "setup_cache":
            form_named(self.address["form"]).write_cache(self.address, self.timeline)
        return {}

    def _await_row(self) -> None:
        while True:
            request = self._receive()
            if request["do"] != "load":
                self._send(self._attempt(partial(self._between_rows, request)))
            elif self._phases:  # They are all measured, so the program need not run again.
                self.offer(Runner())
                self._send({})
            else:
                self._closing = None
                return

    def advance(self, problem: BaseException | None = None) -> None:
        if problem is None and self._closing is None:
            problem = Skipped("it does not exist on this side")
        self._send(failures.as_reply(problem, self.address["root"]) if problem else self._closing or {})
        self._await_row()

    def serve(self) -> None:
        self._await_row()
        if self.address.get("is_untimed"):
            printing.speed_up_clocks()
        if (question := self.address.get("question")) and question["about"] == "account":
            from jaxperf.probe.account.watcher import Accountant

            self._accountant = Accountant(self.timeline)
        elif question and question["about"] == "effects":
            from jaxperf.probe.witness.witness import Witness

            self._witness = Witness(question["watchlist"], self.address["root"])
            self.timeline.on_timed_result.append(self._witness.take_result)
        elif question and question["about"] == "temporaries":
            from jaxperf.probe.inspection.temporaries import TemporariesWatch

            self._temporaries = TemporariesWatch()
            self.timeline.on_jax_import.append(self._temporaries.start)
        elif question and question["about"] != "phase":
            from jaxperf.probe.inspection.inspector import needs_jitted_calls

            if needs_jitted_calls(question):
                self._watch_jit()
            # Work that is dispatched and left running would be charged to whichever line came next.
            if question.get("method") == "python":
                self.timeline.on_jax_import.append(jax_options.wait_for_each_operation)
        while True:
            first = self.address
            try:
                if question := first.get("question"):
                    jax_internals.require(*_HOOKS_OF_A_QUESTION[question["about"]])
                form_named(first["form"]).play(self)
            except BaseException as error:
                self.advance(error)
            else:
                # A program that was already past the wanted row starts again.
                if self._closing is not None or self.address is first:
                    self.advance()


def main() -> None:
    faulthandler.enable()
    view.enter()
    edits.apply()
    runtime.reconcile_variables()
    identity.arrange_imports()
    descriptors = [int(argument) for argument in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    with open(descriptors[0]) as requests, open(descriptors[1], "w", buffering=1) as replies:
        Worker(requests, replies).serve()


if __name__ == "__main__":
    main()
