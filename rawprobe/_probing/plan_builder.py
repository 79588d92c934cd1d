"""Turns the targets of a call into a plan. Looking up names is a step of its own, in between."""

from collections.abc import Sequence

from .. import _native
from .._errors import TargetError
from .._net.resolver import Lookup, Lookups
from .._results.spans import Span
from .._targets.address_lists import AddressList
from .._targets.syntax import Target, parse_target, parse_targets, too_many
from .._text import quoted
from .plan import Plan


class PlanBuilder:
    """What a call asks for, checked. Nothing here touches the network."""

    def __init__(
        self, protocol: str, ports: Sequence[int], rounds: int, family: int | None
    ) -> None:
        self._protocol = protocol
        self._ports = ports
        self._rounds = rounds
        self._family = family
        self._targets: list[Target] = []
        self._room = _native.MAX_PROBES // (len(ports) * rounds)

    def _takes(self, listed: AddressList) -> bool:
        if listed.size > self._room:
            return False
        return not (self._family and listed.has_family(4 if self._family == 6 else 6))

    def add(self, target: Target) -> None:
        if target.listed and not self._takes(target.listed):
            # One by one, so that the refusal names the address at fault.
            for word in target.listed.words():
                self.add(parse_target(word))
        self._room -= target.size
        if self._room < 0:
            raise too_many(target, _native.MAX_PROBES)
        if self._family and target.first and target.first.family != self._family:
            raise TargetError(
                f"{quoted(target.text)} is not IPv{self._family},"
                " as the chosen family or source requires"
            )
        self._targets.append(target)

    @property
    def names(self) -> list[str]:
        return [target.name for target in self._targets if target.name]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(target.note for target in self._targets if target.note)

    def _named_span(self, target: Target, lookup: Lookup) -> Span:
        for address in lookup.addresses:
            if self._family in (None, address.family) and address.value:
                return Span(target.text, self._protocol, address)
        kind = f"IPv{self._family}" if self._family else "usable"
        failure = lookup.detail or f"it has no {kind} address"
        return Span(target.text, self._protocol, None, failure=failure)

    def plan(self, lookups: Lookups) -> Plan:
        """`lookups` answers for `names`."""
        plan = Plan(self._rounds)
        for target in self._targets:
            if target.listed:
                plan.add_list(target.listed, self._protocol, self._ports)
            elif target.name:
                plan.add(self._named_span(target, lookups[target.name]), self._ports)
            else:
                plan.add(Span(target.text, self._protocol, target.first, target.size), self._ports)
        return plan


def collect(
    protocol: str,
    targets: object,
    ports: Sequence[int],
    *,
    rounds: int,
    family: int | None = None,
    zone: str = "",
) -> PlanBuilder:
    wanted = PlanBuilder(protocol, ports, rounds, family)
    for target in parse_targets(targets, zone, in_bulk=True):
        wanted.add(target)
    return wanted
