"""Messages for the person waiting. The command line shows them; a library user can attach a handler."""

import logging

log = logging.getLogger("jaxperf")

# A status is replaced by the next one on a terminal, where an info line stays.
STATUS = logging.INFO - 1


def status(message: str) -> None:
    log.log(STATUS, message)
