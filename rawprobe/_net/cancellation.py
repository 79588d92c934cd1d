"""Lets an asyncio task call off blocking work that it runs on another thread.

A blocking wait calls `check` at least ten times a second, unless `patience` says that it need not.
"""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar

LONGEST_WAIT = 0.05


def _never() -> bool:
    return False


is_requested: ContextVar[Callable[[], bool]] = ContextVar("is_requested", default=_never)


class Cancelled(BaseException):
    """Unwinds the thread, closing what it holds. It never reaches the caller."""


def check() -> None:
    if is_requested.get()():
        raise Cancelled


def patience() -> float | None:
    """How long this thread may sleep at a time: for ever, unless it has to look for a cancellation,
    or is the main one, which a signal that another thread took does not wake."""
    is_main = threading.get_ident() == threading.main_thread().ident
    return LONGEST_WAIT if is_main or is_requested.get() is not _never else None


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        check()
        time.sleep(min(left, LONGEST_WAIT))
