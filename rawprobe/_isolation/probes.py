"""Probes blocks directly, all in one plan, and reads the engine's records as observations."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property

from .._errors import RawprobeError
from .._intervals import Intervals
from .._net.addresses import Address
from .._probing.engines import Setup
from .._probing.options import checked_options
from .._probing.plan import Plan
from .._probing.run import Run
from .._results.outcome import Cause, Outcome, Row
from .._results.reasons import INTERRUPTED, explain
from .._results.spans import Span
from .context import Context
from .observation import THE_TARGET, Observation, ObservationKind
from .scope.blocks import ROUNDS, ProbeBlock

_KINDS = {
    Outcome.ANSWERED: ObservationKind.REACHED,
    Outcome.EXPIRED: ObservationKind.SILENT,
    Outcome.DENIED: ObservationKind.DENIED,
    Outcome.TIMEOUT: ObservationKind.SILENT,
}
# A router says these of a dead host too, so they show no firewall.
_HOST_UNREACHABLE = {(4, 3, 1), (4, 3, 7), (6, 1, 3)}
_PORT_UNREACHABLE = {(4, 3, 3), (6, 1, 4)}
_LOWEST_RATE, _HIGHEST_RATE = 500, 10_000
# After Ctrl-C, a block with more probes than this reports only its answers, to return promptly.
_MAX_TO_READ_IN_HASTE = 4096

_Ending = tuple[ObservationKind, str, Outcome, str | None]
"""With the reason and the responder."""
_Part = tuple[range, str, Address, list[int]]
"""The probes of one protocol to consecutive addresses, from the given one, on the given ports."""


def _unresolved(block: ProbeBlock) -> Iterator[Observation]:
    common = block.observation(
        ObservationKind.UNRESOLVED, f"The name did not resolve: {block.lookup_failure}."
    )
    for protocol, ports in block.methods.protocols():
        yield from (common._replace(protocol=protocol, port=port or None) for port in ports)


class DirectProbes:
    def __init__(self, blocks: Iterable[ProbeBlock], timeout: float, context: Context) -> None:
        self._timeout = timeout
        self._context = context
        self._own = context.own_addresses()
        self._plan = Plan(ROUNDS)
        self._parts: dict[ProbeBlock, list[_Part]] = {}
        self._run: Run | None = None
        self._is_complete = False
        self._failure = INTERRUPTED
        for block in blocks:
            if block.base and block not in self._parts:
                self._parts[block] = list(self._add(block, block.base))
        self._by_slot: list[tuple[_Ending, ...]] = [()] * (self._plan.probe_count // ROUNDS)
        self._distinct: dict[tuple[_Ending, ...], tuple[_Ending, ...]] = {}

    def _add(self, block: ProbeBlock, base: Address) -> Iterator[_Part]:
        for protocol, chosen in block.methods.protocols():
            ports = list(chosen)
            for first, last in block.values.ranges:
                start = base._replace(value=first)
                span = Span(block.target.text, protocol, start, last - first + 1)
                yield self._plan.add(span, ports), protocol, start, ports

    def run(self) -> None:
        # A transparent proxy funnels every connect into one listen queue, which drops a burst
        # without a word. So a small plan is spread out, as far as that costs little time.
        spread = self._plan.probe_count / (self._timeout / 8)
        rate = min(max(spread, _LOWEST_RATE), _HIGHEST_RATE)
        options = checked_options(timeout=self._timeout, interval=self._timeout / 4, rate=rate)
        try:
            # Once every first send has had its reply, none was lost and the second need not wait.
            self._run = Run(self._plan, options, Setup(hurry=True))
            self._run.finish()
            self._is_complete = True
        except RawprobeError as error:
            self._failure = f"{str(error).capitalize()}."

    def progress(self) -> tuple[int, int]:
        total = self._plan.probe_count
        sent = self._run.engines[0].counters()["sent"] if self._run else 0
        return total if self._is_complete else min(sent, total), total

    @cached_property
    def _first_hops(self) -> dict[int, Intervals]:
        network = self._context.network
        if network is None:
            return {4: Intervals(), 6: Intervals()}
        near = [*network.gateways(), *self._own]
        return {
            family: network.on_link(family)
            | Intervals.of(a.value for a in near if a.family == family)
            for family in (4, 6)
        }

    def _may_be_closed_port(self, row: Row, protocol: str, address: Address) -> bool:
        """Some kernels name no sender, or our own address. A real local reject fails the send."""
        icmp = (address.family, row.icmp_type, row.icmp_code)
        if protocol != "udp" or icmp not in _PORT_UNREACHABLE:
            return False
        sender = row.responder and Address(address.family, int.from_bytes(row.responder))
        return not sender or any(own._replace(zone="") == sender for own in self._own)

    def _classify(self, row: Row, protocol: str, address: Address) -> ObservationKind:
        outcome = row.outcome
        if row.answered_late:
            return ObservationKind.REACHED
        if outcome is Outcome.CLOSED:
            return ObservationKind.RESET if protocol == "tcp" else ObservationKind.REACHED
        if outcome is Outcome.TIMEOUT and row.saw_stray:
            return ObservationKind.FAILED
        if outcome is Outcome.REJECTED:
            if self._may_be_closed_port(row, protocol, address):
                return ObservationKind.FAILED
            is_near = address.is_loopback or address.value in self._first_hops[address.family]
            has_unknown_sender = row.responder is None and row.icmp_type is not None
            if (row.responder == row.address or has_unknown_sender) and not is_near:
                return ObservationKind.REJECTED_FAR_AWAY
            is_dead = (address.family, row.icmp_type, row.icmp_code) in _HOST_UNREACHABLE
            return (
                ObservationKind.SILENT
                if is_dead or row.icmp_type is None
                else ObservationKind.REJECTED
            )
        if outcome is Outcome.ERROR and row.detail == Cause.NO_ICMP_SOCKET:
            return ObservationKind.NO_ICMP_SOCKET
        return _KINDS.get(outcome, ObservationKind.FAILED)

    def _read_slot(self, run: Run, first_index: int, protocol: str) -> Iterator[_Ending]:
        rows = [run.records.row(first_index + turn) for turn in range(ROUNDS)]
        address = run.records.address(rows[0], rows[0].address)
        by_kind = {self._classify(row, protocol, address): row for row in rows}
        # A failure is reported even beside an answer, which a decoy may yet explain away.
        for kind in sorted({min(by_kind)} | by_kind.keys() & {ObservationKind.FAILED}):
            row = by_kind[kind]
            responder, sender = None, "A host on the way"
            if row.responder == row.address:
                responder, sender = THE_TARGET, "The target"
            elif row.responder is not None:
                other = run.records.address(row, row.responder)
                responder = str(other)
                sender = f"This sandbox itself ({other})" if other in self._own else responder
            reason = explain(row, protocol, address, sender)
            is_doubtful = kind in (ObservationKind.FAILED, ObservationKind.REJECTED_FAR_AWAY)
            if row.outcome is Outcome.REJECTED and is_doubtful and responder != THE_TARGET:
                reason += " It may have been the target: this kernel does not say truly who it was."
            elif kind is ObservationKind.REJECTED_FAR_AWAY:
                reason += " The probe got that far, unless a firewall used the target's address."
            yield kind, reason, row.outcome, responder

    def _endings(self, run: Run, first_index: int, protocol: str) -> tuple[_Ending, ...]:
        """Records are read once. Most slots end alike, so keeping that costs a pointer each."""
        endings = self._by_slot[first_index // ROUNDS]
        if not endings:
            endings = tuple(self._read_slot(run, first_index, protocol))
            self._by_slot[first_index // ROUNDS] = self._distinct.setdefault(endings, endings)
        return endings

    @cached_property
    def _replied_slots(self) -> list[int]:
        assert self._run is not None
        replied = self._run.results.where(Outcome.ANSWERED, Outcome.CLOSED)._indices
        return sorted({index - index % ROUNDS for index in replied})

    def _slots_in_haste(self, indices: range) -> list[int]:
        start, stop = (bisect_left(self._replied_slots, i) for i in (indices.start, indices.stop))
        return self._replied_slots[start:stop][:_MAX_TO_READ_IN_HASTE]

    def observe(
        self, block: ProbeBlock, only: ObservationKind | None = None
    ) -> Iterator[Observation]:
        """`only` saves making the others, and some of them may still come."""
        common = block.observation(ObservationKind.FAILED, self._failure)
        if block.base is None:
            yield from _unresolved(block) if block.lookup_failure else ()
            return
        parts = self._parts[block]
        probe_count = sum(len(indices) for indices, *_ in parts)
        is_hasty = not self._is_complete and probe_count > _MAX_TO_READ_IN_HASTE
        if self._run is None or is_hasty:
            yield common
        if self._run is None:
            return
        for indices, protocol, start, ports in parts:
            for index in self._slots_in_haste(indices) if is_hasty else indices[::ROUNDS]:
                for kind, reason, outcome, responder in self._endings(self._run, index, protocol):
                    if only not in (None, kind):
                        continue
                    offset, position = divmod((index - indices.start) // ROUNDS, len(ports))
                    yield common._replace(
                        kind=kind,
                        reason=reason,
                        address=Address(start.family, start.value + offset, start.zone),
                        protocol=protocol,
                        port=ports[position] or None,
                        outcome=outcome,
                        responder=responder,
                    )
