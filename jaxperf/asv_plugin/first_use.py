"""Spares the user asv's questions, and shows our progress in asv's log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from asv import util
from asv.console import log as asv_log
from asv.machine import Machine, MachineCollection

from jaxperf.errors import JaxperfError
from jaxperf.progress import log


def describe_machine() -> None:
    """asv would ask for these details, and fail without a terminal. Details that it has are kept."""
    name = Machine.get_unique_machine_name()
    try:
        MachineCollection.load(name)
    except util.UserError:
        MachineCollection.save(name, Machine.get_defaults())


class _ToAsv(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # asv shows only warnings while it installs, which is just when a build needs showing.
        asv_log.warning(record.getMessage())


def forward_progress() -> None:
    if not log.handlers:
        log.addHandler(_ToAsv())
        log.setLevel(logging.INFO)
        log.propagate = False


@contextmanager
def as_user_error() -> Iterator[None]:
    """asv prints a UserError as one message, and anything else as a traceback."""
    try:
        yield
    except JaxperfError as error:
        raise util.UserError(str(error)) from None
