"""The worker process: one JSON request a line on one pipe, one reply a line on another.

Standard output is left to the benchmarks.
"""

import faulthandler
import gc
import json
import os
import sys
import traceback
from functools import cached_property
from pathlib import Path
from typing import Any

from jaxperf.probe import identity, runtime
from jaxperf.probe.case import Case
from jaxperf.probe.timeline import Timeline

_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow", "yaml": "pyyaml", "cv2": "opencv-python"}


def describe(error: BaseException, root: str) -> str:
    """The error in one line, at the deepest place in the user's own code."""
    message = " ".join(str(error).split())[:400]
    text = (
        f"it called sys.exit({message})"
        if isinstance(error, SystemExit)
        else f"{type(error).__name__}: {message}"
    )
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename
    ]
    own = [
        frame
        for frame in frames
        if frame.filename.startswith(root + os.sep) and "/probe/" not in frame.filename
    ]
    if own:
        text += f" ({os.path.relpath(own[-1].filename, root)}, line {own[-1].lineno})"
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("jax."):
        package = error.name.partition(".")[0]
        text += f". If it is a package, add --with {_DISTRIBUTIONS.get(package, package)}"
    return text


class Worker:
    def __init__(self) -> None:
        self._flags = os.environ.get("XLA_FLAGS", "").split()
        self._folder = os.getcwd()
        self._case = Case()
        self._snapshot: runtime.Snapshot | None = None
        self.root = ""

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline()

    def _open(self, address: dict[str, Any]) -> Case:
        self.root = address["root"]
        if address["form"] == "run":
            from jaxperf.probe.program_case import ProgramCase

            return ProgramCase(address, self._timeline)
        if address["form"] == "script":
            from jaxperf.probe.script_case import ScriptCase

            return ScriptCase(address, self._timeline)
        from jaxperf.probe.asv_case import AsvCase

        return AsvCase(address, Path(os.environ["JAXPERF_SCRATCH"]))

    def identify(self) -> dict[str, Any]:
        import jax  # noqa: F401

        identity.verify()
        return {}

    def discover(self, root: str, file: str) -> dict[str, Any]:
        from jaxperf.probe import asv_case

        self.root = root
        return {"cases": asv_case.discover(root, file)}

    def setup_cache(self, address: dict[str, Any]) -> dict[str, Any]:
        case: Any = self._open(address)
        case.write_cache()
        return {}

    def _isolate(self) -> None:
        """Undo what earlier benchmarks did, back to just after the suite's first module was imported."""
        import jax  # noqa: F401

        if self._snapshot:
            self._snapshot.restore(keep_caches=self._case.always_warm)
        else:
            runtime.settle_allocator()
            self._snapshot = runtime.Snapshot()
        gc.freeze()  # So that the next collection need not walk all that survived this one.

    def load(self, address: dict[str, Any], fresh: bool) -> dict[str, Any]:
        if "phase" in address:
            from jaxperf.probe.phases import PhaseCase

            self._case = PhaseCase(address["phase"], lambda: self._open(address), self._timeline)
            return {}
        self._case = self._open(address)
        if address["form"] == "asv" and not fresh:
            self._isolate()
        self._case.load()
        return {}

    def sample(self, core: int | None) -> dict[str, Any]:
        runtime.move_to_core(core)
        return {"value": self._case.sample(), "core": runtime.current_core()}

    def finish(self) -> dict[str, Any]:
        try:
            facts = self._case.finish()
            if lost := [flag for flag in self._flags if flag not in os.environ.get("XLA_FLAGS", "").split()]:
                note = f"the code replaces XLA_FLAGS, so {' '.join(lost)} may have had no effect; append to it instead"
                facts["notes"] = [*facts.get("notes", []), note]
            return facts
        finally:
            self._case = Case()
            os.chdir(self._folder)

    def inspect(self, address: dict[str, Any], trace_file: str) -> dict[str, Any]:
        from jaxperf.probe.inspection import inspect_subject

        return inspect_subject(
            lambda: self._open(address), address.get("measure") == "first_call", Path(trace_file)
        )

    def compiled(self, address: dict[str, Any]) -> dict[str, Any]:
        from jaxperf.probe.inspection import read_compiled

        return read_compiled(lambda: self._open(address))


def _answer(worker: Worker, request: dict[str, Any]) -> dict[str, Any]:
    try:
        reply: dict[str, Any] = getattr(worker, request.pop("do"))(**request)
    except BaseException as error:
        if type(error).__name__ in ("Skipped", "SkipNotImplemented"):
            return {"skipped": str(error) or "it asked to be skipped"}
        return {
            "failed": str(error) if isinstance(error, identity.WrongTarget) else describe(error, worker.root)
        }
    return reply


def main() -> None:
    faulthandler.enable()
    descriptors = [int(argument) for argument in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    worker = Worker()
    with open(descriptors[0]) as requests, open(descriptors[1], "w", buffering=1) as replies:
        for line in requests:
            reply = _answer(worker, json.loads(line))
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            replies.write(json.dumps(reply) + "\n")


if __name__ == "__main__":
    main()
