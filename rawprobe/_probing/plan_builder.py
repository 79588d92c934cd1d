"""Turns the targets of a call into a plan. Looking up names is a step of its own, in between."""

from collections.abc import Iterator, Sequence

from .. import _native
from .._errors import TargetError
from .._net.resolver import Lookup, Lookups
from .._results.spans import Span
from .._targets.address_lists import AddressList
from .._targets.endpoints import PortsFrom
from .._targets.exclusions import Exclusions
from .._targets.syntax import Target, missing_port, parse_target, parse_targets, too_many
from .._text import plural, quoted
from .options import Options, only_family, pace_notes, source_address
from .plan import Plan

_NO_EXCLUSIONS = Exclusions()


class PlanBuilder:
    """What a call asks for, checked. Nothing here touches the network.

    `ports` are for the targets that have none of their own, and may be empty.
    """

    def __init__(
        self,
        protocol: str,
        ports: Sequence[int],
        rounds: int,
        family: int | None,
        exclude: object = None,
    ) -> None:
        self.exclusions = _NO_EXCLUSIONS if exclude is None else Exclusions(exclude)
        self._protocol = protocol
        self._ports = ports
        self._rounds = rounds
        self._family = family
        self._targets: list[Target] = []
        self._room = _native.MAX_PROBES // rounds
        self._notes = list(self.exclusions.notes)
        self._excluded_names: list[str] = []
        self._excluded = 0

    def _ports_of(self, target: Target) -> Sequence[int]:
        if ports := target.ports or self._ports:
            return ports
        raise missing_port(target, "ports")

    def _takes(self, listed: AddressList, slots: int) -> bool:
        if slots > self._room:
            return False
        return not (self._family and listed.has_family(4 if self._family == 6 else 6))

    def _keep(self, target: Target) -> None:
        slots = target.size * len(self._ports_of(target))
        if target.listed and not self._takes(target.listed, slots):
            # One by one, so that the refusal names the address at fault.
            for word in target.listed.words():
                self._keep(parse_target(word))
        self._room -= slots
        if self._room < 0:
            raise too_many(target, _native.MAX_PROBES)
        if self._family and target.first and target.first.family != self._family:
            raise TargetError(
                f"{quoted(target.text)} is not IPv{self._family},"
                " as the chosen family or source requires"
            )
        self._targets.append(target)

    def _remainder(self, target: Target) -> list[Target]:
        kept = self.exclusions.remainder(target)
        self._excluded += target.size - sum(each.size for each in kept)
        return kept

    def add(self, target: Target) -> None:
        if target.note:
            self._notes.append(target.note)
        kept = self._remainder(target) if self.exclusions else [target]
        if target.name and not kept:
            self._excluded_names.append(target.name)
        for each in kept:
            self._keep(each)

    def note_pace(self, interval: float, rate: float | None) -> None:
        """Adds a note if the rate cannot send a round within the interval."""
        slots = _native.MAX_PROBES // self._rounds - self._room
        if self._rounds > 1:
            self._notes += pace_notes(slots, interval, rate)

    @property
    def targets(self) -> Sequence[Target]:
        """Those that are not excluded."""
        return self._targets

    @property
    def names(self) -> list[str]:
        return [*(target.name for target in self._targets if target.name), *self.exclusions.names]

    @property
    def notes(self) -> tuple[str, ...]:
        """Complete once the plan is made."""
        if self.exclusions is _NO_EXCLUSIONS:
            return tuple(self._notes)
        return (*self._notes, f"{plural(self._excluded, 'host')} excluded")

    def named_span(self, target: Target, lookup: Lookup) -> Span:
        if usable := lookup.usable(self._family):
            return Span(target.text, self._protocol, usable[0])
        return Span(target.text, self._protocol, None, failure=lookup.lack(self._family))

    def resolve_exclusions(self, lookups: Lookups) -> None:
        """Takes out the addresses of the excluded names as well."""
        if self.exclusions.names:
            self.exclusions = self.exclusions.resolved(lookups, self._excluded_names)
            self._targets = [kept for each in self._targets for kept in self._remainder(each)]

    def parts(self, lookups: Lookups) -> Iterator[tuple[Span | AddressList, Sequence[int]]]:
        """What is to be probed, and on which ports, once the exclusions are resolved."""
        for target in self._targets:
            ports = self._ports_of(target)
            if target.listed:
                yield target.listed, ports
            elif not target.name:
                yield Span(target.text, self._protocol, target.first, target.size), ports
            elif (span := self.named_span(target, lookups[target.name])).first in self.exclusions:
                self._excluded += 1
            else:
                yield span, ports

    def plan(self, lookups: Lookups) -> Plan:
        """`lookups` answers for `names`."""
        self.resolve_exclusions(lookups)
        plan = Plan(self._rounds)
        for part, ports in self.parts(lookups):
            if isinstance(part, AddressList):
                plan.add_list(part, self._protocol, ports)
            else:
                plan.add(part, ports)
        return plan


def collect(
    protocol: str,
    targets: object,
    ports: Sequence[int],
    *,
    rounds: int,
    family: int | None = None,
    zone: str = "",
    exclude: object = None,
) -> PlanBuilder:
    builder = PlanBuilder(protocol, ports, rounds, family, exclude)
    ports_from = PortsFrom.for_call(protocol, ports)
    for target in parse_targets(targets, zone, in_bulk=True, ports_from=ports_from):
        builder.add(target)
    return builder


def collect_call(
    protocol: str, targets: object, ports: Sequence[int], options: Options
) -> PlanBuilder:
    """`collect`, as the checked options of a call have it."""
    builder = collect(
        protocol,
        targets,
        ports,
        rounds=options["count"],
        family=only_family(options, source_address(options)),
        zone=options["interface"] or "",
        exclude=options["exclude"],
    )
    builder.note_pace(options["interval"], options["rate"])
    return builder
