"""Blocks of probes, and what `allow` and `except` take out of them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._net.resolver import Lookup
from ..._targets.syntax import Target
from ..observation import Observation, ObservationKind
from ..policy.rules import EVERY_METHOD, Entry, Methods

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

    def without(self, hole: "ProbeBlock") -> list["ProbeBlock"]:
        """For a hole of the same name, or on the same link."""
        inside = hole.values & self.values
        if self.base and not inside:
            return [self]
        methods = self.methods.without(hole.methods)
        if methods == self.methods:
            return [self]
        rest = [self._replace(values=outside)] if (outside := self.values - inside) else []
        return [*rest, self._replace(values=inside, methods=methods)] if methods.size else rest


def same_link(one: Address | None, other: Address | None) -> bool:
    return bool(one and other and one.family == other.family and one.zone == other.zone)


def single(target: Target, methods: Methods, address: Address) -> ProbeBlock:
    return ProbeBlock(target, methods, address, Intervals.of([address.value]))


def blocks_of(entry: Entry, look_up: LookUp) -> list[ProbeBlock]:
    target, methods = entry.target, entry.methods
    if target.first:
        return [
            ProbeBlock(
                target, methods, target.first, Intervals([(target.first.value, target.last)])
            )
        ]
    lookup = look_up(target.name)
    # A resolver that blocks a name often answers 0.0.0.0, which would probe this machine.
    addresses = [address for address in lookup.addresses if address.value]
    failure = lookup.detail or ("the resolver gave no real address" if lookup.addresses else "")
    named = ProbeBlock(target, methods, lookup_failure="" if addresses else failure)
    return [named, *(single(target, methods, address) for address in addresses)]


class Exclusion:
    """`varies` if it depends on where the check runs, or on what a resolver says."""

    def __init__(self, block: ProbeBlock, label: str, varies: bool) -> None:
        self.block = block
        self.label = label
        self.varies = varies
        self.is_whole = block.methods == EVERY_METHOD


class Exclusions:
    """Indexed, since a policy may hold tens of thousands of them, and as many targets."""

    def __init__(self, exclusions: Iterable[Exclusion]) -> None:
        self._all = list(exclusions)
        self._by_name: dict[str, list[Exclusion]] = {}
        self._by_width: dict[int, list[tuple[int, int]]] = {}
        for position, each in enumerate(self._all):
            if each.block.base:
                width = 1 << each.block.values.size.bit_length()
                self._by_width.setdefault(width, []).append((each.block.base.value, position))
            else:
                self._by_name.setdefault(each.block.target.name.rstrip("."), []).append(each)
        for starts in self._by_width.values():
            starts.sort()
        self.partial_names = [
            each.block.target.name
            for each in self._all
            if each.block.base is None and not each.is_whole
        ]

    def touching(self, block: ProbeBlock) -> list[Exclusion]:
        """In the order given. The block is one range of addresses, or a name."""
        if block.base is None:
            return self._by_name.get(block.target.name.rstrip("."), [])
        ((first, last),), positions = block.values.ranges, []
        for width, starts in self._by_width.items():
            near = starts[bisect_left(starts, (first - width,)) : bisect_left(starts, (last + 1,))]
            positions += [position for _, position in near]
        return [
            each
            for each in map(self._all.__getitem__, sorted(positions))
            if same_link(block.base, each.block.base) and each.block.values.ranges[0][1] >= first
        ]
