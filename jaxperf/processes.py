"""Child processes that cannot outlive us."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxperf import deadline


class ProcessGroup:
    """A command and all that it starts, ended together, even when we die by SIGKILL."""

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        # The guard leads the group and kills it once our end of its input closes.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **options
            )
        except OSError:
            self._guard.communicate()
            raise

    def kill(self) -> None:
        if self._guard.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self.process.kill()  # It may have left the group.
        self.process.wait()


def run(
    command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a tool to its end and capture what it prints."""
    group = ProcessGroup(
        command, env=env, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    try:
        output, errors = group.process.communicate(timeout=deadline.remaining())
    except subprocess.TimeoutExpired:
        raise deadline.OutOfTime from None
    finally:
        group.kill()
    return subprocess.CompletedProcess(command, group.process.returncode, output, errors)
