"""Reads the engine's records. `check` needs no more, and so starts without `dataclasses`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _native
from .addresses import Address
from .outcome import Outcome, Row
from .plan import Span
from .reasons import explain

if TYPE_CHECKING:
    from .probe import Probe


class Ledger:
    """What every view of one run shares. `counters` holds the members of `Stats`."""

    def __init__(
        self,
        table: _native.Table,
        spans: Sequence[Span],
        counters: dict[str, Any],
        notes: tuple[str, ...] = (),
    ) -> None:
        self.table = table
        self.spans = spans
        self.counters = counters
        self.notes = notes

    def row(self, index: int) -> Row:
        return Row._make(self.table.row(index))

    def address(self, row: Row, packed: bytes) -> Address:
        """The probed or the responding address of a row."""
        first = self.spans[row.span].first
        assert first is not None
        address = Address(first.family, int.from_bytes(packed))
        return address._replace(zone=first.zone) if first.zone and address.needs_zone else address

    def probe(self, index: int) -> "Probe":
        from .probe import Probe

        row = self.row(index)
        span = self.spans[row.span]
        responder = None
        if span.first is None:
            shown, reason = "", f"The name did not resolve: {span.failure}."
        else:
            address = self.address(row, row.address)
            shown, sender = str(address), "The target"
            if row.responder == row.address:
                responder = shown
            elif row.responder is not None:
                responder = sender = str(self.address(row, row.responder))
            elif row.outcome is Outcome.REJECTED:
                sender = "A host on the way"
            reason = explain(row, span.protocol, address, sender)
        return Probe(
            target=span.target,
            address=shown,
            protocol=span.protocol,
            port=row.port or None,
            outcome=row.outcome,
            rtt=row.rtt,
            responder=responder,
            reply_ttl=row.reply_ttl,
            icmp_type=row.icmp_type,
            icmp_code=row.icmp_code,
            errno=row.errno,
            reason=reason,
        )
