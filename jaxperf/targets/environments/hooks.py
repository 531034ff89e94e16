"""Finds out, once for each JAX, which of the hooks that jaxperf relies on have moved."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jaxperf import processes
from jaxperf.files import write_atomically
from jaxperf.probe import jax_internals, self_test
from jaxperf.targets.environments.shell import is_setting
from jaxperf.targets.versions.resolver import answer_file


def moved_hooks(python: Path, variables: Mapping[str, str], identity: object) -> list[str]:
    """`identity` differs between any two builds of JAX."""
    sources = [Path(module.__file__ or "").read_text("utf-8") for module in (jax_internals, self_test)]
    file = answer_file(["hooks", identity, sources])
    with suppress(OSError, ValueError):
        return list(json.loads(file.read_bytes()))
    plain = {name: value for name, value in variables.items() if not is_setting(name)}
    plain |= {"JAX_PLATFORMS": "cpu", "PYTHONPATH": variables["PYTHONPATH"], jax_internals.MOVED: ""}
    printed = processes.run([python, "-P", "-m", self_test.__name__], env=plain).stdout.split()
    if self_test.FINISHED not in printed:
        return []  # This JAX does not start, and its first worker will say why.
    moved: list[str] = [hook for hook in self_test.SELF_TESTS if hook not in printed]
    with suppress(OSError):
        write_atomically(file, json.dumps(moved))
    return moved
