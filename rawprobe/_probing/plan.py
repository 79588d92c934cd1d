"""Lays out what to probe in the form that the engine reads."""

import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from .. import _native
from .addresses import Address

_KINDS = {"icmp": 0, "tcp": 1, "udp": 2, "syn": 3}
_ADDRESS = struct.Struct("=16sII")  # rp_address
_SPAN_TAIL = struct.Struct("=IIIIIHH")  # the rest of rp_span
NO_PORTS = (0,)


def pack_address(address: Address | None) -> bytes:
    if address is None:
        return bytes(_ADDRESS.size)
    return _ADDRESS.pack(address.value.to_bytes(16), address.zone_index(), address.family)


class Span(NamedTuple):
    """Consecutive addresses, or a name that has none and the reason."""

    target: str
    protocol: str
    first: Address | None
    size: int = 1
    failure: str = ""
    ttl: int = 0
    flow: int = 0


class Plan:
    """Probes are numbered in the order added: by span, address, port, and then round."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.spans: list[Span] = []
        self.probe_count = 0
        self._packed = bytearray()
        self._ports = array("H")
        self._last_ports: Sequence[int] = ()

    def add(self, span: Span, ports: Sequence[int] = NO_PORTS) -> range:
        """Returns the indices of the new probes."""
        if ports is not self._last_ports:
            self._ports.extend(ports)
            self._last_ports = ports
        offset = len(self._ports) - len(ports)
        self._packed += pack_address(span.first)
        kind = _KINDS[span.protocol]
        self._packed += _SPAN_TAIL.pack(span.size, kind, offset, len(ports), 0, span.ttl, span.flow)
        self.spans.append(span)
        first_index = self.probe_count
        self.probe_count += span.size * len(ports) * self.rounds
        return range(first_index, self.probe_count)

    def new_table(self) -> _native.Table:
        return _native.Table(bytes(self._packed), self._ports.tobytes(), self.rounds)
