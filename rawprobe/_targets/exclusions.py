"""Addresses and names that a run must leave out. A range stays two numbers."""

import itertools
from collections.abc import Iterable, Iterator

from .._errors import TargetError
from .._intervals import Intervals
from .._net.addresses import BITS, Address
from .._net.resolver import Failure, Lookups
from .._text import quoted
from .endpoints import PortsFrom
from .syntax import Target, parse_targets

MAX_EXCLUSIONS = 1 << 19
ANY_ZONE = "0"
"""A link-local address is excluded on every interface, so it needs no zone."""


def _key(name: str) -> str:
    return name.removesuffix(".")


def _parse(given: object) -> Iterator[Target]:
    room = MAX_EXCLUSIONS
    for target in parse_targets(given, ANY_ZONE, ports_from=PortsFrom.ENDPOINTS):
        if target.ports:
            raise TargetError(
                f"the exclusion of {quoted(target.text)} has a port, but only whole hosts can be"
                " left out"
            )
        if (room := room - (target.listed.size if target.listed else 1)) < 0:
            raise TargetError(
                f"there are more than {MAX_EXCLUSIONS:,} exclusions; write them as ranges"
            )
        yield target


class Exclusions:
    """Written like targets. The addresses of `names` count once they are `resolved`."""

    def __init__(self, given: object = None) -> None:
        self.names: list[str] = []
        self.notes: list[str] = []
        ranges: dict[int, list[tuple[int, int]]] = {family: [] for family in BITS}
        for target in () if given is None else _parse(given):
            self.names += filter(None, [target.name])
            self.notes += filter(None, [target.note])
            for first, size in target.ranges():
                ranges[first.family].append((first.value, first.value + size - 1))
        self._keys = set(map(_key, self.names))
        self._addresses = {family: Intervals(each) for family, each in ranges.items()}

    def __bool__(self) -> bool:
        return bool(self.names or self._addresses[4].ranges or self._addresses[6].ranges)

    def __contains__(self, address: Address | None) -> bool:
        return address is not None and address.value in self._addresses[address.family]

    def resolved(self, lookups: Lookups, target_names: Iterable[str] = ()) -> "Exclusions":
        """With the addresses of its names, for which `lookups` answers.

        A name that did not resolve is refused, or a misspelling would leave its host unprotected.
        It may be unknown only if it is among `target_names`, where it does exclude something.
        """
        matched = set(map(_key, target_names))
        for name in self.names:
            lookup = lookups[name]
            is_gone = lookup.failure is Failure.NO_SUCH_NAME and _key(name) in matched
            if lookup.failure and not is_gone:
                raise TargetError(
                    f"cannot exclude {quoted(name)}: {lookup.detail}; give its address instead"
                )
        found = itertools.chain.from_iterable(lookups[name].addresses for name in self.names)
        resolved = Exclusions(map(Target.at, found))
        resolved.names, resolved.notes, resolved._keys = self.names, self.notes, self._keys
        for family, addresses in self._addresses.items():
            resolved._addresses[family] |= addresses
        return resolved

    def _kept(self, first: Address, size: int) -> list[tuple[Address, int]]:
        ends = first.value, first.value + size - 1
        if not (holes := self._addresses[first.family].within(*ends)):
            return [(first, size)]
        kept = Intervals([ends]) - Intervals(holes)
        return [(first._replace(value=low), high - low + 1) for low, high in kept.ranges]

    def remainder(self, target: Target) -> list[Target]:
        """What is left of a target, in order. A name is judged by its spelling alone."""
        if not self:
            return [target]
        if target.name:
            return [] if _key(target.name) in self._keys else [target]
        if target.listed:
            listed = target.listed.narrowed(self._kept)
            return [target._replace(listed=listed)] if listed.size else []
        return [
            target._replace(first=first, last=first.value + size - 1)
            for whole in target.ranges()
            for first, size in self._kept(*whole)
        ]
