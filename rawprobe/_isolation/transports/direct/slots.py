"""Numbers the endpoints to be probed, so that millions of them need no object each."""

import random
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...._evidence.requests import Egress
from ...._intervals import Intervals
from ...._net.addresses import Address
from ...._policy.port_sets import COMMON_PORTS
from ...._policy.rules import Methods
from ...._results.spans import Span

_WELL_KNOWN = {**COMMON_PORTS, "icmp": Intervals.of([0])}
_MAX_PIECES = 1024  # that a round is shuffled in
_MAX_COMPARED = 20_000  # endpoints that are searched for ones named twice


class Endpoint(NamedTuple):
    address: Address
    protocol: str
    port: int | None
    egress: Egress | None = None


class Part(NamedTuple):
    """One protocol to consecutive addresses. Its slots go by address, and then by port."""

    slots: range
    protocol: str
    start: Address
    ports: Sequence[int]
    egress: Egress | None

    @property
    def is_well_known(self) -> bool:
        return self.ports[0] in _WELL_KNOWN[self.protocol]

    def endpoint(self, slot: int) -> Endpoint:
        offset, position = divmod(slot - self.slots.start, len(self.ports))
        address = Address(self.start.family, self.start.value + offset, self.start.zone)
        return Endpoint(address, self.protocol, self.ports[position] or None, self.egress)

    def spans(self, slots: range) -> Iterator[tuple[Span, Sequence[int]]]:
        """Some of its slots, as the engine takes them."""
        slot, width = slots.start, len(self.ports)
        while slot < slots.stop:
            position, left = (slot - self.slots.start) % width, slots.stop - slot
            whole = 0 if position else left // width
            ports = self.ports if whole else self.ports[position : position + left]
            yield Span("", self.protocol, self.endpoint(slot).address, whole or 1), ports
            slot += (whole or 1) * len(ports)


class Piece(NamedTuple):
    """Consecutive slots of one part."""

    part: Part
    slots: range


class Slots:
    def __init__(self) -> None:
        self.count = 0
        self._parts: list[Part] = []
        self._starts: list[int] = []
        self._first: dict[Endpoint, int] = {}
        self.twins: dict[int, int] = {}
        """An endpoint that is named again is probed once, in the slot that it had first."""

    def _add_part(self, part: Part) -> Part:
        self._parts.append(part)
        self._starts.append(self.count)
        self.count = part.slots.stop
        for slot in part.slots if self.count <= _MAX_COMPARED else ():
            if (first := self._first.setdefault(part.endpoint(slot), slot)) != slot:
                self.twins[slot] = first
        return part

    def add(
        self, base: Address, values: Intervals, methods: Methods, egress: Egress | None
    ) -> Iterator[Part]:
        for protocol, chosen in methods.protocols():
            common = _WELL_KNOWN[protocol]
            for ports in filter(None, (list(chosen & common), list(chosen - common))):
                for first, last in values.ranges:
                    slots = range(self.count, self.count + (last - first + 1) * len(ports))
                    start = base._replace(value=first)
                    yield self._add_part(Part(slots, protocol, start, ports, egress))

    def of(self, parts: Iterable[Part]) -> Intervals:
        named = Intervals((part.slots[0], part.slots[-1]) for part in parts)
        compared = named.within(0, _MAX_COMPARED) if self.twins else []
        twins = [slot for slot in Intervals(compared) if slot in self.twins]
        return named - Intervals.of(twins) | Intervals.of(self.twins[slot] for slot in twins)

    def part(self, slot: int) -> Part:
        return self._parts[bisect_right(self._starts, slot) - 1]

    def endpoint(self, slot: int) -> Endpoint:
        return self.part(slot).endpoint(slot)

    def pieces(self, slots: Intervals, size: int | None = None) -> Iterator[Piece]:
        for first, last in slots.ranges:
            while first <= last:
                part = self.part(first)
                stop = min(last + 1, part.slots.stop, first + (size or self.count))
                yield Piece(part, range(first, stop))
                first = stop

    def in_order(self, slots: Intervals, is_first_round: bool) -> list[Piece]:
        """A limiter lets the first probes through. So those are the well-known ports to begin
        with, and others in each later round."""
        pieces = list(self.pieces(slots, 1 + slots.size // _MAX_PIECES))
        if is_first_round:
            return sorted(pieces, key=lambda piece: not piece.part.is_well_known)
        random.shuffle(pieces)
        return pieces
