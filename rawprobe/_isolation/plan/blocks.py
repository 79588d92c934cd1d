"""Blocks of probes: addresses that get the same methods."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._net.resolver import Lookup
from ..._policy.rules import Entry, Methods
from ..._targets.syntax import Target

LookUp = Callable[[str], Lookup]

ROUNDS = 2


class ProbeBlock(NamedTuple):
    """Addresses of one target that get the same probes, or a name as a proxy would be given it."""

    target: Target
    methods: Methods
    base: Address | None = None
    """Gives the family and zone of `values`."""
    values: Intervals = Intervals()
    lookup_failure: str = ""

    def addresses(self) -> Iterator[Address]:
        if self.base:
            yield from (self.base._replace(value=value) for value in self.values)

    def holds(self, address: Address) -> bool:
        return same_link(self.base, address) and address.value in self.values


def addresses_of(host: Target, look_up: LookUp) -> Sequence[Address]:
    return [host.first] if host.first else look_up(host.name).addresses


def same_link(one: Address | None, other: Address | None) -> bool:
    return bool(one and other and one.family == other.family and one.zone == other.zone)


def single(target: Target, methods: Methods, address: Address) -> ProbeBlock:
    return ProbeBlock(target, methods, address, Intervals.of([address.value]))


def one_method(protocol: str, port: int | None) -> Methods:
    ports = Intervals.of([port] if port else [])
    return Methods(tcp=ports) if protocol == "tcp" else Methods(protocol == "icmp", udp=ports)


def blocks_of(entry: Entry, look_up: LookUp) -> list[ProbeBlock]:
    target, methods = entry.target, entry.methods
    if target.first:
        return [
            ProbeBlock(
                target, methods, target.first, Intervals([(target.first.value, target.last)])
            )
        ]
    if entry.is_wildcard:
        return [ProbeBlock(target, methods)]
    lookup = look_up(target.name)
    # A resolver that blocks a name often answers 0.0.0.0, which would probe this machine.
    addresses = [address for address in lookup.addresses if address.value]
    failure = lookup.detail or ("the resolver gave no real address" if lookup.addresses else "")
    named = ProbeBlock(target, methods, lookup_failure="" if addresses else failure)
    return [named, *(single(target, methods, address) for address in addresses)]
