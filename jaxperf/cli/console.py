"""The terminal: answers on standard output, progress on standard error."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from jaxperf.progress import STATUS, RowSoFar, log
from jaxperf.units import format_duration

if TYPE_CHECKING:
    from jaxperf.cli.live import Announcer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_SILENT_SECONDS = 14.0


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
        self._spinner = Spinner("dots")
        self._rows: Sequence[RowSoFar] = ()
        self._live = Live(
            console=self.console, refresh_per_second=2, transient=True, get_renderable=self._picture
        )

    def pause(self) -> None:
        """Get out of the way of an answer, until there is more to say."""
        self._live.stop()
        self._rows = ()

    def _picture(self) -> Group:
        if not self._rows:
            return Group(self._spinner)
        from jaxperf.cli.live import live_table

        return Group(live_table(self._rows, self.console.height - 4), self._spinner)

    def say(self, message: str, style: str = "") -> None:
        self.console.print(plain(message, style), soft_wrap=True)

    def show_status(self, message: str) -> None:
        self._spinner.update(text=plain(message))
        self._live.start()

    def show_standings(self, rows: Sequence[RowSoFar]) -> None:
        self._rows = rows
        self._live.start()

    def emit(self, record: logging.LogRecord) -> None:
        if rows := getattr(record, "standings", None):
            self.show_standings(rows)
        elif record.levelno == STATUS:
            self.show_status(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self.say(f"warning: {record.getMessage()}", "yellow")
        else:
            self.say(record.getMessage())


class _LogDisplay(_Display):
    """A log cannot be redrawn. It gets each verdict, and the latest status whenever it has been silent for long."""

    def __init__(self) -> None:
        super().__init__()
        self._began = self._last_line = time.monotonic()
        self._is_closed = threading.Event()
        self._announcer: Announcer | None = None
        self._doing = "still at work"
        threading.Thread(target=self._break_silences, daemon=True).start()

    def _break_silences(self) -> None:
        while not self._is_closed.wait(max(0.5, self._last_line + _MOST_SILENT_SECONDS - time.monotonic())):
            if (now := time.monotonic()) - self._last_line >= _MOST_SILENT_SECONDS:
                self.say(f"After {format_duration(now - self._began)}: {self._doing}")

    def say(self, message: str, style: str = "") -> None:
        super().say(message, style)
        self._last_line = time.monotonic()

    def show_status(self, message: str) -> None:
        self._doing = message

    def pause(self) -> None:
        self._doing = "still at work"

    def show_standings(self, rows: Sequence[RowSoFar]) -> None:
        from jaxperf.cli.live import Announcer

        self._announcer = self._announcer or Announcer()
        for line in self._announcer.news(rows):
            self.say(line)

    def close(self) -> None:
        self._is_closed.set()
        super().close()


@contextmanager
def showing_progress() -> Iterator[None]:
    display = _Display() if make_console(stderr=True).is_terminal else _LogDisplay()
    log.addHandler(display)
    log.setLevel(STATUS)
    try:
        yield
    finally:
        display.pause()
        display.close()
        log.removeHandler(display)


def answer_console(*destinations: str | None) -> Console:
    """The console for a command's answer, with the progress out of its way.

    `destinations` are those of the command's other outputs. If one is `-`, the answer goes to standard error.
    """
    for handler in log.handlers:
        if isinstance(handler, _Display):
            handler.pause()
    return make_console(stderr="-" in destinations)
