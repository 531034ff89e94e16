"""Where things are in the site. People link to these, so an address depends on a name alone."""

import re

from jaxperf.files import digest
from jaxperf.history.series import Series

_PLAIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


def slug(name: str) -> str:
    """A name that is safe in a path and a URL. One that had to change gains a hash, to stay unique."""
    if _PLAIN.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:100].strip("-.")
    return f"{readable or 'x'}-{digest(name)[:8]}"


def series_folder(series: Series) -> str:
    return slug(f"{series.name}-{series.device}-{series.size}")


def benchmark_page(name: str) -> str:
    """The address of a benchmark's page, relative to its series' folder."""
    return f"benchmarks/{slug(name)}.html"
