"""Probes cells directly, all in one plan, and reads the engine's records as observations."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from ..._errors import RawprobeError
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._probing.engines import Setup
from ..._probing.options import Options
from ..._probing.plan import Plan
from ..._probing.run import Run
from ..._results.outcome import Cause, Outcome, Row
from ..._results.reasons import INTERRUPTED, explain
from ..._results.spans import Span
from ..context import Context
from ..observation import THE_TARGET, Observation, Sign
from ..scope.blocks import ROUNDS, Cell

_SIGNS = {
    Outcome.ANSWERED: Sign.REACHED,
    Outcome.EXPIRED: Sign.SILENT,
    Outcome.DENIED: Sign.DENIED,
    Outcome.TIMEOUT: Sign.SILENT,
}
# A router says these of a dead host too, so they show no firewall.
_HOST_UNREACHABLE = {(4, 3, 1), (4, 3, 7), (6, 1, 3)}
_PORT_UNREACHABLE = {(4, 3, 3), (6, 1, 4)}
_LOWEST_RATE, _HIGHEST_RATE = 500, 10_000
# After Ctrl-C, a cell with more probes than this reports only its answers, to return promptly.
_MOST_TO_READ_IN_HASTE = 4096

_Ending = tuple[Sign, str, Outcome, str | None]
"""With the reason and the responder."""
_Part = tuple[range, str, Address, list[int]]
"""The probes of one protocol to consecutive addresses, from the given one, on the given ports."""


def _unresolved(cell: Cell) -> Iterator[Observation]:
    common = cell.observation(Sign.UNRESOLVED, f"The name did not resolve: {cell.lookup_failure}.")
    for protocol, ports in cell.methods.protocols():
        yield from (common._replace(protocol=protocol, port=port or None) for port in ports)


class DirectProbes:
    def __init__(self, cells: Iterable[Cell], timeout: float, context: Context) -> None:
        self._timeout = timeout
        self._context = context
        self._own = context.own_addresses()
        self._plan = Plan(ROUNDS)
        self._parts: dict[Cell, list[_Part]] = {}
        self._run: Run | None = None
        self._is_complete = False
        self._failure = INTERRUPTED
        for cell in cells:
            if cell.base and cell not in self._parts:
                self._parts[cell] = list(self._add(cell, cell.base))
        self._by_slot: list[tuple[_Ending, ...]] = [()] * (self._plan.probe_count // ROUNDS)
        self._distinct: dict[tuple[_Ending, ...], tuple[_Ending, ...]] = {}

    def _add(self, cell: Cell, base: Address) -> Iterator[_Part]:
        for protocol, chosen in cell.methods.protocols():
            ports = list(chosen)
            for first, last in cell.values.ranges:
                start = base._replace(value=first)
                span = Span(cell.target.text, protocol, start, last - first + 1)
                yield self._plan.add(span, ports), protocol, start, ports

    def run(self) -> None:
        # A transparent proxy funnels every connect into one listen queue, which drops a burst
        # without a word. So a small plan is spread out, as far as that costs little time.
        spread = self._plan.probe_count / (self._timeout / 8)
        rate = min(max(spread, _LOWEST_RATE), _HIGHEST_RATE)
        options = Options(timeout=self._timeout, interval=self._timeout / 4, rate=rate)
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

    def _sign(self, row: Row, protocol: str, address: Address) -> Sign:
        outcome = row.outcome
        if row.answered_late:
            return Sign.REACHED
        if outcome is Outcome.CLOSED:
            return Sign.RESET if protocol == "tcp" else Sign.REACHED
        if outcome is Outcome.TIMEOUT and row.saw_stray:
            return Sign.FAILED
        if outcome is Outcome.REJECTED:
            if self._may_be_closed_port(row, protocol, address):
                return Sign.FAILED
            is_near = address.is_loopback or address.value in self._first_hops[address.family]
            has_unknown_sender = row.responder is None and row.icmp_type is not None
            if (row.responder == row.address or has_unknown_sender) and not is_near:
                return Sign.REJECTED_FAR_AWAY
            is_dead = (address.family, row.icmp_type, row.icmp_code) in _HOST_UNREACHABLE
            return Sign.SILENT if is_dead or row.icmp_type is None else Sign.REJECTED
        if outcome is Outcome.ERROR and row.detail == Cause.NO_ICMP_SOCKET:
            return Sign.NO_ICMP_SOCKET
        return _SIGNS.get(outcome, Sign.FAILED)

    def _read_slot(self, run: Run, first_index: int, protocol: str) -> Iterator[_Ending]:
        rows = [run.ledger.row(first_index + turn) for turn in range(ROUNDS)]
        address = run.ledger.address(rows[0], rows[0].address)
        by_sign = {self._sign(row, protocol, address): row for row in rows}
        # A failure is reported even beside an answer, which a decoy may yet explain away.
        for sign in sorted({min(by_sign)} | by_sign.keys() & {Sign.FAILED}):
            row = by_sign[sign]
            responder, sender = None, "A host on the way"
            if row.responder == row.address:
                responder, sender = THE_TARGET, "The target"
            elif row.responder is not None:
                other = run.ledger.address(row, row.responder)
                responder = str(other)
                sender = f"This sandbox itself ({other})" if other in self._own else responder
            reason = explain(row, protocol, address, sender)
            is_doubtful = sign in (Sign.FAILED, Sign.REJECTED_FAR_AWAY)
            if row.outcome is Outcome.REJECTED and is_doubtful and responder != THE_TARGET:
                reason += " It may have been the target: this kernel does not say truly who it was."
            elif sign is Sign.REJECTED_FAR_AWAY:
                reason += " The probe got that far, unless a firewall used the target's address."
            yield sign, reason, row.outcome, responder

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
        from bisect import bisect_left

        start, stop = (bisect_left(self._replied_slots, i) for i in (indices.start, indices.stop))
        return self._replied_slots[start:stop][:_MOST_TO_READ_IN_HASTE]

    def observe(self, cell: Cell, only: Sign | None = None) -> Iterator[Observation]:
        """`only` saves making the others, and some of them may still come."""
        common = cell.observation(Sign.FAILED, self._failure)
        if cell.base is None:
            yield from _unresolved(cell) if cell.lookup_failure else ()
            return
        parts = self._parts[cell]
        probe_count = sum(len(indices) for indices, *_ in parts)
        is_hasty = not self._is_complete and probe_count > _MOST_TO_READ_IN_HASTE
        if self._run is None or is_hasty:
            yield common
        if self._run is None:
            return
        for indices, protocol, start, ports in parts:
            for index in self._slots_in_haste(indices) if is_hasty else indices[::ROUNDS]:
                for sign, reason, outcome, responder in self._endings(self._run, index, protocol):
                    if only not in (None, sign):
                        continue
                    offset, position = divmod((index - indices.start) // ROUNDS, len(ports))
                    yield common._replace(
                        sign=sign,
                        reason=reason,
                        address=Address(start.family, start.value + offset, start.zone),
                        protocol=protocol,
                        port=ports[position] or None,
                        outcome=outcome,
                        responder=responder,
                    )
