"""Blocks of probes: addresses that get the same methods."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._net.resolver import Lookup
from ..._policy.rules import Entry, Methods
from ..._targets.syntax import Target
from ..observation import Observation, ObservationKind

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

    def observation(self, kind: ObservationKind, reason: str) -> Observation:
        return Observation(
            kind,
            reason,
            self.target.text,
            name=self.target.name,
            by_default=self.methods.are_defaults,
            is_sole_method=not (self.methods.tcp or self.methods.udp),
        )

    def tcp_endpoints(self) -> Iterator[Observation]:
        """Blank observations for what a proxy can be asked. A name goes to it unresolved."""
        if not self.methods.tcp or (self.base and (self.target.name or self.base.zone)):
            return
        blank = self.observation(ObservationKind.FAILED, "")._replace(protocol="tcp")
        for address in self.addresses() if self.base else [None]:
            for port in self.methods.tcp:
                yield blank._replace(address=address, port=port)

    def holds(self, address: Address) -> bool:
        return same_link(self.base, address) and address.value in self.values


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
