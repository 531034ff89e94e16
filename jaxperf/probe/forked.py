"""Makes a fork of a process that has imported JAX behave as a new process would.

JAX stays hidden until the program imports it. A program that could tell the difference is sent back for a
process of its own.
"""

import importlib._bootstrap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from jaxperf.probe import view
from jaxperf.probe.protocol import LATE_VARIABLES, NEEDS_OWN_PROCESS, REHEARSAL

_PAGE = os.sysconf("SC_PAGE_SIZE")
_MADV_POPULATE_WRITE = 23


def _resident_pages() -> Iterator[tuple[int, str, bool, Any]]:
    """Each mapping's start and permissions, whether a file is behind it, and which of its pages are resident."""
    import numpy as np

    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            span, permissions, _, _, inode, *_ = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if permissions.startswith("r"):
                entries = os.pread(pagemap.fileno(), (end - start) // _PAGE * 8, start // _PAGE * 8)
                yield start, permissions, inode != "0", np.frombuffer(entries, np.int64) < 0


def early_variables() -> dict[str, str]:
    # The second and third are for children only. pytest sets the last in every run, and JAX's import does not read it.
    ignored = (*LATE_VARIABLES, REHEARSAL, "PYTHONPATH", "PYTEST_VERSION")
    return {name: view.outside(value) for name, value in os.environ.items() if name not in ignored}


def _send_back() -> NoReturn:
    os._exit(NEEDS_OWN_PROCESS)


class Inheritance:
    """What a parent has loaded. The parent makes this once, and each fork takes it up."""

    taken: "Inheritance | None" = None
    """The one that this process took up, if it is a fork."""

    def __init__(self, import_span: tuple[float, float]) -> None:
        import ctypes

        import numpy as np

        self.import_span = import_span
        self._files: list[tuple[Any, Any]] = []
        self._shared: list[tuple[int, int]] = []
        for start, permissions, is_file, resident in _resident_pages():
            if is_file:
                content = memoryview((ctypes.c_uint8 * (len(resident) * _PAGE)).from_address(start))
                self._files.append((np.frombuffer(content, np.uint8), np.flatnonzero(resident) * _PAGE))
            if "w" in permissions:
                edges = np.flatnonzero(np.diff(resident, prepend=False, append=False)) * _PAGE + start
                self._shared += zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)
        names = [name for name in sys.modules if name.partition(".")[0] in ("jax", "jaxlib")]
        self._hidden = {name: sys.modules.pop(name) for name in names}

    def take_up(self) -> None:
        # A fork starts without its parent's pages of libraries, and a first call would pay for mapping them.
        for content, offsets in self._files:
            content.take(offsets)
        machinery: Any = importlib._bootstrap
        load, variables = machinery._find_and_load, early_variables()

        def reveal_and_load(name: str, importer: object) -> Any:
            if self._hidden and name.partition(".")[0] in self._hidden:
                # JAX and NumPy read many variables as they are imported, and that has happened already.
                if early_variables() != variables:
                    _send_back()
                sys.modules.update(self._hidden)
                self._hidden.clear()
                machinery._find_and_load("jax", importer)  # For those who listen for it.
            return load(name, importer)

        machinery._find_and_load = reveal_and_load
        Inheritance.taken = self

    def before_timing(self, once: bool) -> None:
        if self._hidden:  # It may import JAX within the timed part.
            _send_back()
        # A fork pays for its first write to each page, and a first call would carry that cost.
        import ctypes

        advise = ctypes.CDLL(None).madvise
        while once and self._shared:
            start, end = self._shared.pop()
            advise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_POPULATE_WRITE)


def before_timing(once: bool) -> None:
    """Call this when a benchmark is set up. With `once`, no warm-up comes before its sample."""
    if Inheritance.taken:
        Inheritance.taken.before_timing(once)
