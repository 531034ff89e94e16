"""A process that imports JAX once, and forks others that need not: `-m jaxperf.probe.parent MODULE SOCKET`.

Each fork runs `MODULE.main()`. Its request comes with file descriptors: one for what it prints, one for its exit
status, and any that it gets as further arguments.
"""

import importlib
import json
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from jaxperf.probe import identity
from jaxperf.probe.forked import Inheritance
from jaxperf.probe.protocol import ForkRequest


def _run(main: Callable[[], None], request: ForkRequest, output: int, passed: list[int]) -> NoReturn:
    code = 0
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.chdir(request["cwd"])
        del os.environ["XLA_FLAGS"]
        os.environ.update(request["variables"])
        sys.argv[1:] = [*request["arguments"], *map(str, passed)]
        main()
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
        code = 1
    os._exit(code)


def _fork_and_report(
    main: Callable[[], None], inheritance: Inheritance, request: ForkRequest, descriptors: list[int]
) -> NoReturn:
    """Only a process's own parent can wait for it, and the first parent must stay free for the next request."""
    output, status, *passed = descriptors
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (child := os.fork()):
            os.close(status)
            os.setpgid(0, request["group"])
            inheritance.take_up()
            _run(main, request, output, passed)
        for descriptor in (output, *passed):
            os.close(descriptor)
        os.write(status, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    finally:
        os._exit(0)


def serve(module: str, line: socket.socket) -> None:
    main = importlib.import_module(module).main
    identity.arrange_imports()
    # Forks may have flags of their own only if the import reads none. If it does, this one ends the process.
    os.environ["XLA_FLAGS"] = "--xla_flags_are_read_too_early"
    started = time.perf_counter()
    import jax.numpy  # noqa: F401

    inheritance = Inheritance((started, time.perf_counter()))
    if len(os.listdir("/proc/self/task")) > 1:
        return  # A fork would lack the other threads.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line.send(b"ready")
    while (received := socket.recv_fds(line, 1 << 17, 8))[0]:
        message, descriptors, *_ = received
        if not os.fork():
            line.close()
            _fork_and_report(main, inheritance, json.loads(message), descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
