"""Progress on standard error: a bar with rich on a terminal, else a plain line now and then."""

import argparse
import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from .._net import cancellation
from .streams import show, tell

if TYPE_CHECKING:
    from rich.console import Console

BAR_AFTER, BAR_EVERY = 2.0, 0.1
LINES_EVERY = 5.0
_ERASE_LINE = "\r\x1b[K"

# The share that is done, if that can be known, and what to say, most important first.
State = tuple[float | None, list[str]]


def add_progress_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-progress", action="store_true", help="say nothing while it runs")


def _is_in_background() -> bool:
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(sys.stderr.fileno()) not in (0, os.getpgrp())
    return False


def _feeds_another_program() -> bool:
    with contextlib.suppress(OSError):
        mode = os.fstat(sys.stdout.fileno()).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


def is_drawable() -> bool:
    is_capable = os.environ.get("TERM", "").lower() not in ("dumb", "unknown")
    return sys.stderr.isatty() and is_capable and not _is_in_background()


def find_console() -> "Console | None":
    """None without rich, or without a descriptor to read it with."""
    try:
        from .._report.drawing import open_console
    except (ImportError, OSError):
        return None
    return open_console(sys.stderr)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes > 59 else f"{minutes}:{rest:02}"
    )


class Progress:
    """Keeps up to date while entered, with no thread. A short run shows nothing.

    Importing rich pauses the probes, so a run that `is_likely_long` has that done beforehand.
    """

    def __init__(
        self, state: Callable[[], State], *, is_wanted: bool = True, is_likely_long: bool = False
    ) -> None:
        self._state = state
        self._is_wanted = is_wanted
        # What a pipe's reader prints would land in the middle of a bar.
        self._may_draw = is_wanted and is_drawable() and not _feeds_another_program()
        self._console = find_console() if self._may_draw and is_likely_long else None
        self._line = ""
        self._is_shown = False

    def __enter__(self) -> Self:
        self._began = time.monotonic()
        self._due = self._began + (BAR_AFTER if self._may_draw else LINES_EVERY)
        # Every blocking wait asks this at least ten times a second.
        self._token = cancellation.is_requested.set(self._tick)
        return self

    def __exit__(self, *_: object) -> None:
        cancellation.is_requested.reset(self._token)
        self.hide()

    def hide(self) -> None:
        """Before anything else is printed."""
        if self._is_shown:
            self._is_shown = False
            show(_ERASE_LINE)

    def restore(self) -> None:
        if self._line and not self._is_shown:
            self._is_shown = True
            show(f"\r{self._line}\x1b[K")

    def _tick(self) -> bool:
        if self._is_wanted and (now := time.monotonic()) >= self._due:
            self._update(now - self._began)
        return False

    def _update(self, elapsed: float) -> None:
        if self._may_draw:
            self._console = self._console or find_console()
            self._may_draw = self._console is not None
        share, parts = self._state()
        timing = [f"{_clock(elapsed)} so far"]
        if share is not None:
            left = [f"about {_clock(elapsed / share - elapsed)} left"] if 0 < share < 1 else timing
            parts, timing = [f"{int(share * 100)}%", parts[0], *left, *parts[1:]], []
        if self._console and is_drawable():
            from .._report.drawing import progress_line

            self._line = progress_line(self._console, share, [*parts, *timing])
            self._is_shown = False
            self.restore()
            self._due = self._began + elapsed + BAR_EVERY
            return
        self._line, self._is_shown = "", False
        if elapsed >= LINES_EVERY:
            tell(f"progress: {', '.join([*parts, *timing])}")
        self._due = self._began + (elapsed // LINES_EVERY + 1) * LINES_EVERY
