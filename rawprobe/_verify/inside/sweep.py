"""Sends a SYN or a datagram to many ports of one address, and waits for no reply."""

import errno
import os
import random
import socket
import time
from array import array
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from ... import _witness
from ..._evidence.requests import SAME_PORT, Egress
from ..._intervals import Intervals
from ..._isolation.transports.direct.paths import Paths
from ..._net import cancellation
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._policy.port_sets import ALL_PORTS
from .links import read_counters

MAX_WAYS = 9
_PROBES_A_CALL, _PROBES_AFTER_OVERFLOW = 512, 64
_FIRST_BACKOFF = 0.02
_CALLS_A_SECOND = 100
_NAP = 0.001
# Longer than Linux holds packets for a neighbour that does not answer.
_STALL_SECONDS = 2.0
# An interface that has carried some is only busy, as a tap is whose relay waits for a CPU.
_BUSY_SECONDS = 10.0


class Way(NamedTuple):
    """How a packet leaves for an address. The kernel chooses what is not given."""

    address: Address
    egress: Egress = Egress()

    @property
    def label(self) -> str | None:
        if self.egress.sender:
            return "the same source port"
        if self.egress.source:
            return f"source address {self.egress.source}"
        return f"interface {self.egress.interface}" if self.egress.interface else None


def ways_to(address: Address, paths: Paths) -> list[Way]:
    """The usual way, the same from other ports, and each other interface and source address."""
    others = paths.other_ways(address, Intervals.of([address.value]))
    egresses = [Egress(), Egress(sender=SAME_PORT), *others]
    return [Way(address, egress) for egress in egresses][:MAX_WAYS]


def shuffled(ports: Iterable[int]) -> "array[int]":
    """In order, the same ports would meet a limiter's empty bucket in every pass."""
    order = list(ports)
    random.Random(os.urandom(8)).shuffle(order)
    return array("H", order)


@cache
def _all_ports_shuffled() -> "array[int]":
    return shuffled(ALL_PORTS)


def all_ports() -> "array[int]":
    """In another order each time. A cut of the deck is enough for that, and costs nothing."""
    ports = _all_ports_shuffled()
    cut = random.SystemRandom().randrange(len(ports))
    return ports[cut:] + ports[:cut]


class Sweep:
    """`rate` is in probes a second. `sent` counts those that the kernel refused too."""

    def __init__(self, rate: float | None) -> None:
        self.rate = rate
        self.sent = 0
        self.refused = 0
        self.refusal = 0
        """The errno of the last probe that this machine's kernel refused."""
        self._due = 0.0
        self._has_overflowed = False

    def _pace(self, count: int) -> None:
        if self.rate:
            now = time.monotonic()
            cancellation.sleep(self._due - now)
            self._due = max(self._due, now) + count / self.rate
        cancellation.check()

    def _batch_size(self) -> int:
        most = _PROBES_AFTER_OVERFLOW if self._has_overflowed else _PROBES_A_CALL
        return max(1, int(min(most, self.rate / _CALLS_A_SECOND))) if self.rate else most

    def send(
        self,
        way: Way,
        protocol: str,
        ports: "array[int]",
        mark: int,
        tag: str,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """`then` follows the last probe as closely as can be, before any limiter has refilled.

        What an interface drops is sent again. Raises OSError if a probe is not sent or refused.
        """
        address, egress = way
        engine = _witness.PortSweep(
            protocol == "tcp",
            address.packed,
            egress.source.packed if egress.source else b"",
            os.fsencode(egress.interface),
            egress.sender == SAME_PORT,
            mark,
            f"{tag}\n".encode(),
        )
        try:
            start, backoff, dropped = 0, _FIRST_BACKOFF, read_counters().dropped
            while batch := ports[start : start + self._batch_size()]:
                self._pace(len(batch))
                self._send_batch(engine, way, batch)
                if start + len(batch) == len(ports):
                    then()
                before, dropped = dropped, read_counters().dropped
                if dropped == before:
                    start, backoff = start + len(batch), _FIRST_BACKOFF
                    continue
                if backoff > (_BUSY_SECONDS if start else _STALL_SECONDS):
                    raise OSError(errno.ENOBUFS, "an interface keeps dropping them")
                self.sent, self._has_overflowed = self.sent - len(batch), True
                cancellation.sleep(backoff)
                backoff *= 2
        finally:
            engine.close()
            self.refused += engine.refused
            self.refusal = engine.refusal or self.refusal

    def _send_batch(self, engine: _witness.PortSweep, way: Way, batch: "array[int]") -> None:
        give_up = time.monotonic() + _STALL_SECONDS
        while (done := engine.send(batch)) < len(batch):
            self.sent, batch = self.sent + done, batch[done:]
            if engine.error == errno.EADDRNOTAVAIL and _has_no_source(way.address):
                self.refused, self.refusal = self.refused + len(batch), engine.error
                break
            if done:
                give_up = time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > give_up:
                is_full = engine.error == errno.EAGAIN
                cause = "the link takes no more" if is_full else os.strerror(engine.error)
                raise OSError(engine.error, cause)
            cancellation.sleep(_NAP)
        self.sent += len(batch)


def _has_no_source(address: Address) -> bool:
    try:
        with socket.socket(SOCKET_FAMILY[address.family], socket.SOCK_DGRAM) as trial:
            trial.connect(address.socket_address(9))
    except OSError as error:
        return error.errno == errno.EADDRNOTAVAIL
    return False
