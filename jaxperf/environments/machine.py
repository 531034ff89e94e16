"""Describes this machine."""

import os
import platform
import re
from pathlib import Path

import psutil

from jaxperf import processes
from jaxperf.records.model import Machine


def _processor() -> str:
    if platform.system() == "Darwin":
        return processes.run(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]).stdout.strip()
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*:\s*(.+)", listing.read_text()) if listing.exists() else None
    return named[1] if named else platform.machine()


def this_machine(name: str | None = None) -> Machine:
    return Machine(
        name=name or os.environ.get("JAXPERF_MACHINE") or platform.node() or "unnamed",
        os=platform.system(),
        arch=platform.machine(),
        cpu=_processor(),
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        ram=psutil.virtual_memory().total,
    )
