"""JAX's options, some of which read no environment variable. A side names them in one variable of ours."""

import json
import os
import sys
from contextlib import suppress

from jaxperf.probe.protocol import OPTIONS


def parse(text: str) -> dict[str, object]:
    """Read options from words such as `jax_cpu_enable_async_dispatch=false`."""
    options: dict[str, object] = {}
    for name, _, value in (word.partition("=") for word in text.split()):
        options[name] = value
        with suppress(ValueError):
            options[name] = json.loads(value.lower())
    return options


def apply() -> None:
    """Call this as soon as JAX is imported."""
    config = sys.modules["jax"].config
    for name, value in parse(os.environ.get(OPTIONS, "")).items():
        if name not in config.values:
            raise ValueError(f"this JAX has no option {name}; check {OPTIONS}")
        config.update(name, value)


def wait_for_each_operation() -> None:
    config = sys.modules["jax"].config
    if "jax_cpu_enable_async_dispatch" in config.values:
        config.update("jax_cpu_enable_async_dispatch", False)
