"""Finds the path MTU: sends the largest packet that might fit, and heeds who says it does not."""

import errno
import fcntl
import socket
import struct
import sys
from typing import Any

from .._net.steps import Steps
from .._probing.options import MAX_PAYLOAD
from .._results.outcome import Outcome
from .assembly import HopReply, Width
from .prober import Aim, Prober

_HEADERS = {4: 20 + 8, 6: 40 + 8}
_MIN_MTU = {4: 68, 6: 1280}
_GET_MTU = 0x8921 if sys.platform == "linux" else 0xC0206933  # SIOCGIFMTU
_REQUEST = struct.Struct("16si20x")
_USUAL_MTUS = (9000, 1500, 1280, 576)
_MAX_TRIES = 16


def _interface_mtus() -> set[int]:
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
            requests = (
                _REQUEST.pack(name.encode(errors="surrogateescape"), 0)
                for _, name in socket.if_nameindex()
            )
            return {_REQUEST.unpack(fcntl.ioctl(asker, _GET_MTU, each))[1] for each in requests}
    except OSError:
        return set(_USUAL_MTUS)


class MtuSearch:
    """`descend` goes before the trace, while the target still has ICMP errors to spare."""

    def __init__(self, prober: Prober, ttl: int) -> None:
        self._prober, self._ttl = prober, ttl
        self._headers = _HEADERS[prober.family]
        self._reports: list[HopReply] = []
        self._size = 0
        self._last = HopReply(ttl, 0, Outcome.UNSENT)

    def _try(self, size: int, **changes: Any) -> Steps[HopReply]:
        replies: list[HopReply] = []
        yield from self._prober.one_each(
            [Aim(self._ttl, 0)],
            replies,
            size=size - self._headers,
            dont_fragment=True,
            retries=1,
            **changes,
        )
        return replies[0]

    def descend(self) -> Steps[None]:
        least, most = _MIN_MTU[self._prober.family], MAX_PAYLOAD + self._headers
        sizes = sorted({min(mtu, most) for mtu in _interface_mtus() if mtu >= least} or {least})
        for _ in range(_MAX_TRIES + len(sizes)):
            self._size = sizes.pop()
            self._last = reply = yield from self._try(self._size)
            if reply.mtu and least <= reply.mtu < self._size:
                self._reports.append(reply)
                sizes = [reply.mtu]
            elif not (reply.outcome is Outcome.ERROR and reply.errno == errno.EMSGSIZE and sizes):
                return

    def _bisect(self, wait: float) -> Steps[int | None]:
        fits, too_big = _MIN_MTU[self._prober.family] - 1, self._size
        while too_big - fits > 1:
            size = (fits + too_big) // 2
            if (yield from self._try(size, timeout=wait)).outcome is Outcome.ANSWERED:
                fits = size
            else:
                too_big = size
        return fits if fits >= _MIN_MTU[self._prober.family] else None

    def conclude(self, address: str, was_reached: bool, wait: float) -> Steps[Width]:
        """`was_reached` is whether small probes arrived, and `wait` what is ample for a reply."""
        reports, last = tuple(self._reports), self._last
        if last.ends_path and last.responder == address and not last.mtu:
            return Width(self._size, reports)
        if not was_reached:
            return Width(
                None, reports, ("The path MTU is unknown, as the target was not reached.",)
            )
        fate = "vanish with no error" if last.outcome is Outcome.TIMEOUT else "do not arrive"
        note = f"Packets of {self._size:,} bytes {fate}, though small ones arrive"
        # Only echo replies come as often as asked for. Silence to UDP may be a rate limit.
        found = (yield from self._bisect(wait)) if self._prober.method == "icmp" else None
        if found is None:
            return Width(None, reports, (f"{note}, so the path MTU is unknown.",))
        if (
            found == self._size - 1
            and (yield from self._try(self._size, timeout=wait)).outcome is Outcome.ANSWERED
        ):
            return Width(self._size, reports)
        return Width(found, reports, (f"{note}: an MTU black hole.",))
