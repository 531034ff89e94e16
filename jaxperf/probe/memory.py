"""This process's peak in main memory, without the pages of the libraries that it has loaded.

How many pages of a library are mapped depends on the system's page cache, and not on the program: jaxlib's vary by
45 MB. The system keeps only the peak of all pages together. A library's pages only grow, so we note how many there
were soon after each new peak, before an import or a compilation maps more.
"""

import resource
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

# A note takes about 20 microseconds, which must not show in the time of an import or of tracing.
_SECONDS_BETWEEN_NOTES = 0.01


class _Peak(NamedTuple):
    resident: int
    mapped: int
    """The bytes of all mapped files, libraries among them, when this peak was first seen."""


_peaks: list[_Peak] = []
_last_note = 0.0


def _lines_about_this_process(name: str) -> list[str]:
    try:
        return Path("/proc/self", name).read_text(errors="replace").splitlines()
    except OSError:
        return []


def _peak_so_far() -> _Peak:
    fields = (line.split() for line in _lines_about_this_process("status") if line.endswith(" kB"))
    sizes = {name: int(size) * 1024 for name, size, *_ in fields if size.isdecimal()}
    if "VmHWM:" in sizes:  # On Linux, ru_maxrss would include the peak of the parent process.
        return _Peak(sizes["VmHWM:"], sizes.get("RssFile:", 0) + sizes.get("RssShmem:", 0))
    unit = 1 if sys.platform == "darwin" else 1024
    return _Peak(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, 0)


def _library_bytes() -> int:
    """The resident bytes of the files that hold code, less the pages that this process has written to."""
    resident, libraries, file = Counter[str](), set[str](), ""
    for line in _lines_about_this_process("smaps"):
        first, _, rest = line.partition(" ")
        if not first.endswith(":"):
            permissions, _, device, inode = rest.split()[:4]
            file = f"{device} {inode}"
            if "x" in permissions and inode != "0":
                libraries.add(file)
        elif first == "Rss:":
            resident[file] += int(rest.split()[0]) * 1024
        elif first == "Anonymous:":
            resident[file] -= int(rest.split()[0]) * 1024
    return sum(resident[file] for file in libraries)


def note_peak() -> None:
    """Call this before work that may map many pages of a library."""
    global _last_note
    if (now := time.monotonic()) - _last_note < _SECONDS_BETWEEN_NOTES:
        return
    _last_note, peak = now, _peak_so_far()
    if not _peaks or peak.resident > _peaks[-1].resident:
        _peaks.append(peak)


def peak_without_libraries() -> int:
    """The most bytes that this process has had resident. A data file that the program maps counts."""
    peaks, libraries = [*_peaks, _peak_so_far()], _library_bytes()
    return max(peak.resident - min(peak.mapped, libraries) for peak in peaks)
