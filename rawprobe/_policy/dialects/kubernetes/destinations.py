"""Addresses with their ports, and sums and differences of those."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import or_, xor
from typing import NamedTuple

from ...._intervals import Intervals
from ...rules import Methods
from .addresses import union

_PORT_OFFSETS = {"icmp": 0, "tcp": 1 << 16, "udp": 2 << 16}
# An index takes memory by the square of its size.
_MAX_INDEXED = 4096


class Destination(NamedTuple):
    addresses: Intervals
    methods: Methods


def merged(destinations: Iterable[Destination]) -> list[Destination]:
    """One for each set of ports, and none that is empty."""
    by_methods = defaultdict(list)
    for addresses, methods in destinations:
        if addresses and methods.size:
            by_methods[methods].append(addresses)
    return [
        Destination(union(sets) if sets[1:] else sets[0], methods)
        for methods, sets in by_methods.items()
    ]


class _Index:
    """Finds which of many sets overlap another, without a walk over them all."""

    def __init__(self, sets: Iterable[Intervals]) -> None:
        flips = defaultdict[int, int](int)
        for position, each in enumerate(sets):
            for first, last in each.ranges:
                flips[first] ^= 1 << position
                flips[last + 1] ^= 1 << position
        self._edges = sorted(flips)
        self._masks = list(accumulate(map(flips.__getitem__, self._edges), xor, initial=0))

    def overlapping(self, other: Intervals) -> int:
        """A bit for each."""
        mask = 0
        for first, last in other.ranges:
            start, stop = bisect_right(self._edges, first), bisect_right(self._edges, last)
            mask = reduce(or_, self._masks[start : stop + 1], mask)
        return mask


def _ports(methods: Methods) -> Intervals:
    """Those of all protocols, as one set."""
    return Intervals(
        (first + _PORT_OFFSETS[protocol], last + _PORT_OFFSETS[protocol])
        for protocol, ports in methods.protocols()
        for first, last in ports.ranges
    )


def _cut(parts: Iterable[Destination], hole: Destination) -> Iterator[Destination]:
    for addresses, methods in parts:
        yield Destination(addresses - hole.addresses, methods)
        yield Destination(addresses & hole.addresses, methods.without(hole.methods))


def _cut_all(wholes: Iterable[Destination], holes: Sequence[Destination]) -> Iterator[Destination]:
    by_address = _Index(hole.addresses for hole in holes)
    by_port = _Index(_ports(hole.methods) for hole in holes)
    for whole in wholes:
        parts = [whole]
        mask = by_address.overlapping(whole.addresses) & by_port.overlapping(_ports(whole.methods))
        while mask and parts:
            lowest = mask & -mask
            parts, mask = merged(_cut(parts, holes[lowest.bit_length() - 1])), mask ^ lowest
        yield from parts


def without(kept: Iterable[Destination], taken: Iterable[Destination]) -> list[Destination]:
    left, holes = merged(kept), merged(taken)
    for start in range(0, len(holes), _MAX_INDEXED):
        left = merged(_cut_all(left, holes[start : start + _MAX_INDEXED]))
    return left
