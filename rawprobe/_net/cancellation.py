"""Lets an asyncio task call off blocking work that it runs on another thread.

Every blocking wait calls `check` at least ten times a second, as it must wake for Ctrl-C anyway.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar

LONGEST_WAIT = 0.05

is_requested: ContextVar[Callable[[], bool]] = ContextVar("is_requested", default=lambda: False)


class Cancelled(BaseException):
    """Unwinds the thread, closing what it holds. It never reaches the caller."""


def check() -> None:
    if is_requested.get()():
        raise Cancelled


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        check()
        time.sleep(min(left, LONGEST_WAIT))
