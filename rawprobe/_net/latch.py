"""A one-time signal that a thread or an event loop can wait for."""

import threading
from collections.abc import Callable
from typing import NamedTuple


class Latch:
    """Any thread may set it, and one waiter at a time may wait. It is far lighter than an Event."""

    __slots__ = ("is_set", "wake")

    def __init__(self) -> None:
        self.is_set = False
        self.wake: Callable[[Latch], object] | None = None
        """A waiter puts its own here, and then looks at `is_set` once more."""

    def set(self) -> None:
        self.is_set = True
        self.nudge()

    def nudge(self) -> None:
        """Ends the present wait, if there is one."""
        if wake := self.wake:
            wake(self)

    def wait(self, seconds: float, unless: Callable[[], bool] = bool) -> None:
        """Blocks until it is set or nudged. `unless` is asked once no nudge can be missed."""
        asleep = threading.Lock()
        asleep.acquire()
        releases = [asleep.release]

        def wake(_: Latch) -> None:
            try:
                releases.pop()()
            except IndexError:  # another thread was first
                return

        self.wake = wake
        try:
            if not (self.is_set or unless()):
                asleep.acquire(timeout=max(seconds, 0))
        finally:
            self.wake = None


class Until(NamedTuple):
    """A step that ends when the latch is set, or after so many seconds, or sooner."""

    latch: Latch
    seconds: float
