"""Which calls share an engine, and what a shared engine needs to know of this machine.

A hub opens with its first call and closes with its last. The rest of it is compiled.
"""

import errno
import os
import socket
from typing import Self

from .. import _native
from .._errors import PrivilegeError, RawprobeError
from .._net import cancellation
from .._net.steps import Steps
from .engines import (
    MAX_CONNECTS,
    NO_ICMP_SOCKET,
    Setup,
    all_on_link_ranges,
    config_for,
    start_failure,
)
from .options import Options
from .turns import Turn
from .workers import wait_failure

# Beyond these a call fills its own batches, and would hold much of a shared engine's memory.
_MAX_SHARED_PROBES = {"icmp": 256, "tcp": 4096}
_DESCRIPTORS = 5  # the poller, the alarm's two, and a socket for each family or a first probe


def can_share(protocol: str, probes: int, options: Options) -> bool:
    """Only where no reply can be taken for another call's: the rounds of UDP, a SYN's flow and an
    echo request with no room for a token are told apart by their engine's sockets."""
    has_token = options["size"] is None or options["size"] >= _native.TOKEN_BYTES
    is_small = 0 < probes <= _MAX_SHARED_PROBES.get(protocol, 0)
    return is_small and has_token and options["workers"] == 1 and not options["link"]


def terms_of(protocol: str, options: Options, setup: Setup) -> _native.Terms:
    interface = options["interface"] and socket.if_nametoindex(options["interface"])
    size = options["size"] if protocol == "icmp" else None
    headers = options["ttl"], options["tos"], options["dont_fragment"]
    key = protocol, setup.source, interface, size, *headers
    return _native.Terms(key, config_for(options, setup))


class Hub(_native.Hub):
    """One for threads. The compiled base and its calls ask for what follows `open_now`."""

    __slots__ = ("_turn",)

    def __init__(self, terms: _native.Terms, turn: Turn, loop: object = None) -> None:
        """Takes over the turn, even if it cannot open."""
        self._turn = turn
        try:
            super().__init__(terms, loop)
        except BaseException as error:
            turn.release()
            if isinstance(error, OSError):
                raise RawprobeError(start_failure(error)) from error
            raise

    def close(self) -> None:
        super().close()
        self._turn.release()

    @classmethod
    def open_now(cls, terms: _native.Terms) -> Self | None:
        turn = Turn(_DESCRIPTORS)
        return cls(terms, turn) if turn.take_now() else None

    def more_sockets(self, window: int, wanted: int) -> int:
        return self._turn.widen(min(wanted, MAX_CONNECTS - window))

    def on_link_ranges(self) -> bytes:
        return all_on_link_ranges()

    patience = staticmethod(cancellation.patience)
    check_cancelled = staticmethod(cancellation.check)

    def refusal(self, number: int) -> Exception:
        """Why a call could not begin."""
        return PrivilegeError(NO_ICMP_SOCKET) if number == errno.EACCES else MemoryError()

    def failure(self, number: int) -> Exception:
        """Why its calls will never end."""
        if number == _native.FORKED:
            return RawprobeError("a call that began before a fork cannot go on in the child")
        return RawprobeError(wait_failure(OSError(number, os.strerror(number))))


THREADS = _native.Hubs(Hub)
os.register_at_fork(after_in_child=THREADS.forget)


def joining(hubs: _native.Hubs, terms: _native.Terms) -> Steps[_native.Hub]:
    """Waits for descriptors if it must. Whoever gets a hub must `leave` it."""
    if hub := hubs.join(terms):
        return hub
    turn = Turn(_DESCRIPTORS)
    try:
        yield from turn.taking()
    except BaseException:
        turn.release()
        raise
    hub = hubs.join(terms, hubs.kind(terms, turn))
    assert hub
    return hub
