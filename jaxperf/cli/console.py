"""The terminal: answers on standard output, progress on standard error."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.status import Status
from rich.text import Text

from jaxperf.progress import STATUS, log

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LOGGED_STATUSES = 15


def plain(text: str, style: str = "") -> Text:
    """Text that cannot act as markup or drive the terminal."""
    return Text(_CONTROL.sub("?", text), style)


def make_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 250  # A log file has no edge to wrap at.
    return console


class _Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.console = make_console(stderr=True)
        self.spinner = Status("", console=self.console, refresh_per_second=2)
        self._last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno == STATUS and self.console.is_terminal:
            self.spinner.update(plain(message))
            self.spinner.start()
        elif record.levelno > STATUS or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LOGGED_STATUSES:
            warning = record.levelno >= logging.WARNING
            self.console.print(
                plain(f"warning: {message}", "yellow") if warning else plain(message), soft_wrap=True
            )
            self._last_line = time.monotonic()


@contextmanager
def showing_progress() -> Iterator[None]:
    display = _Display()
    log.addHandler(display)
    log.setLevel(STATUS)
    try:
        yield
    finally:
        display.spinner.stop()
        log.removeHandler(display)


def answer_console(stderr: bool = False) -> Console:
    """The console for a command's answer, with the spinner out of its way."""
    for handler in log.handlers:
        if isinstance(handler, _Display):
            handler.spinner.stop()
    return make_console(stderr)
