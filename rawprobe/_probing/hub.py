"""The engines that concurrent small calls share, and how threads take turns to drive one.

A hub opens with its first call and closes with its last. It has no thread of its own: one of the
threads that wait for it drives it for all, as does each event loop with a call on it.
"""

import contextlib
import os
import select
import socket
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from .. import _native
from .._errors import RawprobeError
from .._net.latch import Latch
from .._net.namespace import network_namespace
from .._net.steps import Steps
from .engines import MAX_CONNECTS, Setup, all_on_link_ranges, config_for, starting
from .options import Options
from .turns import Turn
from .workers import wait_failure

# Beyond these a call fills its own batches, and would hold much of a shared engine's memory.
_MAX_SHARED_PROBES = {"icmp": 256, "tcp": 4096}
_DESCRIPTORS = 5  # the poller, the alarm's two, and a socket for each family or a first connect
_BLIND_NAP = 0.001

# Reentrant, since the collector or a signal handler may end a call at any moment.
_lock = threading.RLock()
_hubs: dict[Hashable, "Hub"] = {}


def _leave_to_the_parent() -> None:
    """A child that read the parent's sockets would take the parent's replies."""
    global _lock
    _lock = threading.RLock()
    for hub in _hubs.values():
        hub.failure = "a call that began before a fork cannot go on in the child"
    _hubs.clear()


os.register_at_fork(after_in_child=_leave_to_the_parent)


def can_share(protocol: str, probes: int, options: Options) -> bool:
    """Only where no reply can be taken for another call's: UDP, a SYN's flow and an echo request
    with no room for a token are told apart by their sockets."""
    has_token = options["size"] is None or options["size"] >= _native.TOKEN_BYTES
    is_small = 0 < probes <= _MAX_SHARED_PROBES.get(protocol, 0)
    return is_small and has_token and options["workers"] == 1


class Terms(NamedTuple):
    """What a call needs of a hub. Calls with one `key` can share sockets."""

    protocol: str
    key: Hashable
    timing: tuple[int, int, float, int]
    options: Options
    setup: Setup

    @classmethod
    def of(cls, protocol: str, options: Options, setup: Setup) -> "Terms":
        interface = options["interface"] and socket.if_nametoindex(options["interface"])
        headers = options["ttl"], options["tos"], options["size"], options["dont_fragment"]
        timeout, interval = round(options["timeout"] * 1e9), round(options["interval"] * 1e9)
        timing = timeout, interval, options["rate"] or 0.0, options["retries"]
        return cls(protocol, (protocol, setup.source, interface, *headers), timing, options, setup)


class _Alarm:
    """A pipe that ends the driving thread's wait."""

    def __init__(self) -> None:
        self.descriptor, self._writer = os.pipe()
        self._is_ringing = self._is_closed = False

    def ring(self) -> None:
        with _lock:
            if not (self._is_ringing or self._is_closed):
                self._is_ringing = True
                with contextlib.suppress(OSError):  # the wait ends soon in any case
                    os.write(self._writer, b"!")

    def silence(self, was_heard: bool) -> None:
        """Comes before the step that serves whoever rang."""
        with _lock:
            if was_heard:
                os.read(self.descriptor, 64)
            self._is_ringing = False

    def close(self) -> None:
        self._is_closed = True
        os.close(self.descriptor)
        os.close(self._writer)


class Hub:
    """One shared engine. Each of its calls is a latch, which is set when the call is done."""

    def __init__(self, key: Hashable, terms: Terms, turn: Turn) -> None:
        with starting():
            self.engine = _native.SharedEngine(config_for(terms.options, terms.setup))
        self.failure: str | None = None
        self._key, self._turn = key, turn
        self._users = self._addresses = self._connects = 0
        self._window = 1
        self._knows_links = False
        self._alarm: _Alarm | None = None
        self.driver: Latch | None = None
        self._followers: OrderedDict[Latch, None] = OrderedDict()

    @staticmethod
    def join(terms: Terms) -> "Hub | None":
        """The open one that fits, if any. Whoever gets a hub must `leave` it."""
        key = network_namespace(), terms.key
        with _lock:
            if hub := _hubs.get(key):
                hub._users += 1
            return hub

    @classmethod
    def opening(cls, terms: Terms) -> Steps["Hub"]:
        """Joins a new one, or one that opened while this call waited for descriptors."""
        hub = None
        turn = Turn(_DESCRIPTORS)
        try:
            yield from turn.taking()
            key = network_namespace(), terms.key
            with _lock:
                hub = _hubs.get(key) or _hubs.setdefault(key, cls(key, terms, turn))
                hub._users += 1
                return hub
        finally:
            if hub is None or hub._turn is not turn:
                turn.release()

    @classmethod
    def open_now(cls, terms: Terms) -> "Hub | None":
        """None if it would have to wait."""
        with contextlib.closing(cls.opening(terms)) as opening:
            try:
                next(opening)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
        return None

    def expect(self, addresses: int, connects: int) -> None:
        """Makes ready for a call's load."""
        with _lock:
            self._addresses += addresses
            self._connects += connects
            if connects and (short := min(self._connects, MAX_CONNECTS) - self._window) > 0:
                self._window += self._turn.widen(short)
                self.engine.set_window(self._window)
            if self._addresses > _native.MAX_UNRESOLVED and not self._knows_links:
                self._knows_links = True
                self.engine.set_on_link(all_on_link_ranges())

    def _unlist(self) -> None:
        if _hubs.get(self._key) is self:
            del _hubs[self._key]

    def leave(self, addresses: int, connects: int) -> None:
        """Takes what `expect` was given."""
        with _lock:
            self._addresses -= addresses
            self._connects -= connects
            self._users -= 1
            if self._users:
                return
            self._unlist()
            self.engine.close()
            if self._alarm:
                self._alarm.close()
        self._turn.release()

    def step(self) -> None:
        """Does what is due. If the engine fails, each of its calls will raise."""
        if self.failure:
            return
        try:
            self.engine.step()
        except OSError as error:
            self.failure = wait_failure(error)
            with _lock:
                self._unlist()
            for latch in self.engine.owners():
                latch.set()
        while latch := self.engine.take_finished():
            latch.set()

    def check(self) -> None:
        if self.failure:
            raise RawprobeError(self.failure)

    def alert_driver(self, _: object = None) -> None:
        if self.driver and self._alarm:
            self._alarm.ring()

    def _sleep(self, seconds: float) -> None:
        """A sandbox may refuse the pipe or the poll, so it can do without both."""
        descriptor, left = self.engine.wake_up()
        if (seconds := min(seconds, left)) <= 0:
            return
        try:
            if self._alarm is None:
                # Whoever came before it could not ring, so it is not waited on yet.
                self._alarm = _Alarm()
                return
            poller = select.poll()
            poller.register(descriptor, select.POLLIN)
            poller.register(self._alarm.descriptor, select.POLLIN)
            self._alarm.silence(self._alarm.descriptor in dict(poller.poll(seconds * 1000)))
        except OSError:
            time.sleep(min(seconds, _BLIND_NAP))

    def _drive(self, done: Latch, end: float) -> None:
        while True:
            done.wake = None
            self.step()
            done.wake = self.alert_driver
            if done.is_set or self.failure or (left := end - time.monotonic()) <= 0:
                return
            self._sleep(left)

    def wait(self, done: Latch, seconds: float) -> None:
        """Blocks until a call is done, or for about that long at most."""
        try:
            with _lock:
                if self.driver is None:
                    self.driver = done
                else:
                    self._followers[done] = None
            if self.driver is done:
                self._drive(done, time.monotonic() + seconds)
            else:
                done.wait(seconds, unless=lambda: self.driver is None)
        finally:
            with _lock:
                done.wake = None
                self._followers.pop(done, None)
                if self.driver is done:
                    self.driver = None
                if self.driver is None and self._followers:
                    next(iter(self._followers)).nudge()
