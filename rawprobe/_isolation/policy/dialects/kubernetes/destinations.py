"""Addresses with their ports, and sums and differences of those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....._intervals import Intervals
from ...rules import Methods
from .addresses import union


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


def _meet(one: Intervals, other: Intervals) -> bool:
    few, many = (one, other) if len(one.ranges) < len(other.ranges) else (other, one)
    return any(many.within(*ends) for ends in few.ranges)


def _overlap(one: Destination, other: Destination) -> bool:
    a, b = one.methods, other.methods
    share_a_port = (a.icmp and b.icmp) or _meet(a.tcp, b.tcp) or _meet(a.udp, b.udp)
    return share_a_port and _meet(one.addresses, other.addresses)


def _cut(parts: Iterable[Destination], hole: Destination) -> Iterator[Destination]:
    for addresses, methods in parts:
        yield Destination(addresses - hole.addresses, methods)
        yield Destination(addresses & hole.addresses, methods.without(hole.methods))


def without(kept: Iterable[Destination], taken: Iterable[Destination]) -> list[Destination]:
    holes, left = merged(taken), []
    for whole in merged(kept):
        parts = [whole]
        for hole in holes:
            if _overlap(whole, hole):
                parts = merged(_cut(parts, hole))
        left += parts
    return merged(left)
