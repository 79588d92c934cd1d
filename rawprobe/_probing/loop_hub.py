"""The shared engines of event loops."""

import asyncio
import os

from .. import _native
from .hub import Hub
from .turns import Turn

# Linux starts to stamp packets a moment after it is asked to. A reply that came sooner would be
# stamped when it is read, and so take on any time for which the loop was blocked.
UNTIL_STAMPS_START = 0.001
LONGEST_NAP = 1.0


class LoopHub(Hub):
    """The calls that begin in one turn of its loop go out together in the next."""

    __slots__ = ("_descriptor", "_next")

    def __init__(self, terms: _native.Terms, turn: Turn) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(terms, turn, loop)
        try:
            self._descriptor = self.wake_up()[0]
            loop.add_reader(self._descriptor, self._step)
        except BaseException:
            super().close()
            raise
        self._next: asyncio.Handle = loop.call_later(UNTIL_STAMPS_START, self._step)
        self.will_step = True

    def close(self) -> None:
        try:
            self._next.cancel()
            self.loop.remove_reader(self._descriptor)
        finally:
            super().close()

    def step_soon(self) -> None:
        if not self.loop.is_closed():
            self._next.cancel()
            self._next, self.will_step = self.loop.call_soon(self._step), True

    def _step(self) -> None:
        self.hold()
        self._next.cancel()
        self.will_step = False
        try:
            self.step()
            if (seconds := self.wake_up()[1]) <= 0:
                self.step_soon()
            elif not self.will_step:
                self._next = self.loop.call_later(min(seconds, LONGEST_NAP), self._step)
        except BaseException:
            # From a task that it resumed, such as SystemExit. Other calls may have ended too.
            self.step_soon()
            raise
        finally:
            self.leave()


LOOPS = _native.Hubs(LoopHub, asyncio.get_running_loop)
os.register_at_fork(after_in_child=LOOPS.forget)
