"""Lays out what to probe in the form that the engine reads."""

import struct
from array import array
from collections.abc import Iterable, Sequence

from .. import _native
from .._intervals import Intervals
from .._net.addresses import Address
from .._results.spans import Span, Spans
from .._targets.address_lists import AddressList

KINDS = {"icmp": 0, "tcp": 1, "udp": 2, "syn": 3}
_ADDRESS = struct.Struct("=16sII")  # rp_address
_SPAN_TAIL = struct.Struct("=IIIIIHH")  # the rest of rp_span
NO_PORTS = (0,)


def pack_address(address: Address | None) -> bytes:
    if address is None:
        return bytes(_ADDRESS.size)
    return _ADDRESS.pack(address.value.to_bytes(16), address.zone_index(), address.family)


class Plan:
    """Probes are numbered in the order added: by span, address, port, and then round."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.spans = Spans()
        self.address_count = 0
        self.probe_count = 0
        self._packed: list[bytes] = []
        self._ports = array("H")
        self._last_ports: Sequence[int] = ()

    def _add(self, span: Span, ports: Sequence[int], listed: AddressList | None) -> range:
        if ports is not self._last_ports and ports != self._last_ports:
            self._ports.extend(ports)
            self._last_ports = ports
        offset = len(self._ports) - len(ports)
        kind = KINDS[span.protocol]
        tail = _SPAN_TAIL.pack(span.size, kind, offset, len(ports), 0, span.ttl, span.flow)
        self._packed.append(pack_address(span.first) + tail)
        self.spans.append(span, listed)
        self.address_count += span.size
        first_index = self.probe_count
        self.probe_count += span.size * len(ports) * self.rounds
        return range(first_index, self.probe_count)

    def add(self, span: Span, ports: Sequence[int] = NO_PORTS) -> range:
        """Returns the indices of the new probes."""
        return self._add(span, ports, None)

    def add_list(self, listed: AddressList, protocol: str, ports: Sequence[int]) -> range:
        return self._add(Span("", protocol, None, listed.size), ports, listed)

    def touched(self, family: int, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Those ranges of address values that hold an address of the plan."""
        parts = self.spans._parts
        lists = [listed for _, listed in parts if listed]
        others = Intervals(
            (span.first.value, span.first.value + span.size - 1)
            for span, _ in parts
            if span.first and span.first.family == family
        )

        def is_touched(ends: tuple[int, int]) -> bool:
            first, last = (Address(family, end) for end in ends)
            return bool(Intervals([ends]) & others) or any(
                listed.touches(first, last) for listed in lists
            )

        return list(filter(is_touched, ranges))

    def new_table(self) -> _native.Table:
        spans = b"".join(
            _native.runs_to_spans(listed.runs, packed) if listed else packed
            for packed, (_, listed) in zip(self._packed, self.spans._parts, strict=True)
        )
        return _native.Table(spans, self._ports.tobytes(), self.rounds)
