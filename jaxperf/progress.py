"""Messages for the person waiting. The command line shows them; a library user can attach a handler."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

log = logging.getLogger("jaxperf")

# A status is replaced by the next one on a terminal, where an info line stays.
STATUS = logging.INFO - 1


def status(message: str) -> None:
    log.log(STATUS, message)


class RowSoFar(NamedTuple):
    result: Any
    """The `Result` of a row's pairs so far."""
    is_final: bool


def standings(rows: Sequence[RowSoFar]) -> None:
    """Report where a comparison stands. A handler finds the rows in the record's `standings`."""
    settled = sum(row.is_final for row in rows)
    log.log(STATUS, f"{settled} of {len(rows)} rows have their verdict", extra={"standings": rows})
