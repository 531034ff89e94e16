"""Child processes that cannot outlive us."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxperf import deadline

# git sets some of these for its hooks. They would turn a call of git in any other folder on the user's repository.
_OF_ONE_REPOSITORY = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|(INDEX|GRAFT|SHALLOW)_FILE|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)"
    r"|QUARANTINE_PATH|NAMESPACE|(INTERNAL_SUPER_)?PREFIX|CONFIG|\w+_PATHSPECS)"
)


def without_git_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Leave out those that point git at one repository. Credentials and other settings of git stay."""
    return {name: value for name, value in variables.items() if not _OF_ONE_REPOSITORY.fullmatch(name)}


class Guard:
    """Leads a process group, and kills it once we say so or die, even by SIGKILL."""

    def __init__(self) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP; read _; kill -KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._shell.pid

    def freeze(self, is_frozen: bool) -> None:
        """Stop the group, or let it go on. The guard itself stays awake."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.group, signal.SIGSTOP if is_frozen else signal.SIGCONT)
            os.kill(self.group, signal.SIGCONT)

    def kill(self) -> None:
        if self._shell.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.group, signal.SIGKILL)
            self._shell.communicate()


class ProcessGroup:
    """A command and all that it starts, ended together."""

    def __init__(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        options["env"] = without_git_variables(os.environ if env is None else env)
        self.guard = Guard()
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self.guard.group, **options
            )
        except OSError:
            self.guard.kill()
            raise

    def poll(self, timeout: float = 0.0) -> int | None:
        """The exit status, if it ends within `timeout`."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.process.returncode

    def kill(self) -> None:
        self.guard.kill()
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
