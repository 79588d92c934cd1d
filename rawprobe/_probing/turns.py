"""Calls take turns for descriptors, so that any number of them can run at once."""

import contextlib
import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextvars import ContextVar
from operator import countOf

from .._net.descriptors import kept_back, spare_descriptors
from .._net.latch import Latch, Until
from .._net.steps import Steps

_RECOUNT_AFTER = 1.0

_is_nested = ContextVar("is_nested", default=False)


class _Ledger:
    def __init__(self) -> None:
        # Reentrant, since the collector or a signal handler may end a call at any moment.
        self.lock = threading.RLock()
        self.waiting: OrderedDict[Turn, None] = OrderedDict()
        self.spare = 0
        """What there would be if no turn held any."""
        self.promised = 0
        self.threads: dict[Turn, int] = {}
        """Of each turn that holds or waits."""
        self._counted_at = 0.0

    def recount(self) -> None:
        now = time.monotonic()
        if not self.promised or now - self._counted_at > _RECOUNT_AFTER:
            # It is not known how many of those promised are open just now.
            unused, self._counted_at = spare_descriptors(), now
            self.spare = min(max(self.spare, unused), unused + self.promised)

    def count_later(self) -> None:
        """A turn that is alone needs no count, and most end before another comes."""
        self.spare, self._counted_at = 0, -math.inf

    def has_room(self, count: int) -> bool:
        """Windows leave all that is kept back, so that they cannot shut out every new call."""
        return not self.promised or self.promised + count <= self.spare - kept_back(self.spare) // 2

    def grant(self, turn: "Turn") -> None:
        self.promised += turn.count
        turn.granted.set()

    def grant_in_order(self) -> None:
        while self.waiting and self.has_room(next(iter(self.waiting)).count):
            self.grant(self.waiting.popitem(last=False)[0])


_ledger = _Ledger()


def _start_afresh() -> None:
    global _ledger
    _ledger = _Ledger()


os.register_at_fork(after_in_child=_start_afresh)


class Turn:
    """The right to hold `count` descriptors. With no other turn about, it is always granted."""

    __slots__ = ("_ledger", "count", "granted")

    def __init__(self, count: int) -> None:
        self.count = count
        self.granted = Latch()
        self._ledger = _ledger

    @property
    def spare(self) -> int:
        """How many there are for all turns together."""
        return self._ledger.spare

    def take_now(self) -> bool:
        """False if it would have to wait. Otherwise it must be released."""
        ledger = self._ledger
        with ledger.lock:
            if ledger.promised:
                ledger.recount()
                if (ledger.waiting or not ledger.has_room(self.count)) and not _is_nested.get():
                    return False
            else:
                ledger.count_later()
            ledger.threads[self] = threading.get_ident()
            ledger.grant(self)
        return True

    def taking(self) -> Steps[None]:
        """Whoever begins this must `release`, even if it is cut short."""
        ledger = self._ledger
        with ledger.lock:
            ledger.recount()
            ledger.threads[self] = thread = threading.get_ident()
            if _is_nested.get():
                ledger.grant(self)
            else:
                ledger.waiting[self] = None
                ledger.grant_in_order()
        while not self.granted.is_set:
            yield Until(self.granted, math.inf)
            # Only a blocking wait ends early. It may be blocking the event loop that it waits for.
            with ledger.lock:
                if self in ledger.waiting and countOf(ledger.threads.values(), thread) > 1:
                    del ledger.waiting[self]
                    ledger.grant(self)

    def widen(self, wanted: int) -> int:
        """Takes up to so many more, without waiting. Returns how many it got."""
        ledger = self._ledger
        with ledger.lock:
            ledger.recount()
            free = ledger.spare - kept_back(ledger.spare) - ledger.promised
            more = max(0, min(wanted, free))
            self.count += more
            ledger.promised += more
        return more

    def release(self) -> None:
        ledger = self._ledger
        if ledger is not _ledger:  # the parent's, whose lock some thread may have held
            return
        with ledger.lock:
            ledger.waiting.pop(self, None)
            if self.granted.is_set:
                ledger.promised -= self.count
            ledger.threads.pop(self, None)
            self.count = 0
            ledger.grant_in_order()


@contextlib.contextmanager
def nested_calls_go_first() -> Iterator[None]:
    """A call made by a callback must not wait for the turn that its caller holds."""
    was_nested = _is_nested.get()
    _is_nested.set(True)
    try:
        yield
    finally:
        _is_nested.set(was_nested)
