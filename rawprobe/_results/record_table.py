"""Reads the engine's records."""

import functools
from array import array
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from .. import _native
from .._errors import OptionError
from .._net.addresses import Address
from .._text import quoted
from .outcome import BY_CODE, Outcome, Row
from .reasons import explain
from .spans import Span, Spans

Indices: TypeAlias = "range | array[int]"


def mask_of(outcomes: Iterable[Outcome | str]) -> int:
    mask = 0
    for outcome in outcomes:
        if outcome not in BY_CODE:
            raise OptionError(f"{quoted(outcome)} is not one of {', '.join(Outcome)}")
        mask |= 1 << BY_CODE.index(Outcome(outcome))
    return mask


def _address_like(first: Address, packed: bytes) -> Address:
    address = Address(first.family, int.from_bytes(packed))
    return address._replace(zone=first.zone) if first.zone and address.needs_zone else address


class RecordTable:
    """What every view of one run shares. `counters` holds the members of `Stats`."""

    def __init__(
        self,
        table: _native.Table,
        spans: Spans,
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
        return _address_like(first, packed)

    def names(self, row: Row) -> tuple[str, str]:
        """The `target` and `address` of `fields`, more quickly."""
        span = self.spans[row.span]
        shown = str(_address_like(span.first, row.address)) if span.first else ""
        return span.target or shown, shown

    def fields(self, row: Row, show: Callable[[Address], str] = str) -> dict[str, Any]:
        """The members of a `Probe`, in order."""
        span = self.spans[row.span]
        responder = None
        if span.first is None:
            shown, reason = "", f"The name did not resolve: {span.failure}."
        else:
            address = _address_like(span.first, row.address)
            shown, sender = show(address), "The target"
            if row.responder == row.address:
                responder = shown
            elif row.responder is not None:
                responder = sender = show(_address_like(span.first, row.responder))
            elif row.outcome is Outcome.REJECTED:
                sender = "A host on the way"
            reason = explain(row, span.protocol, address, sender)
        return {
            "target": span.target or shown,
            "address": shown,
            "protocol": "tcp" if span.protocol == "syn" else span.protocol,
            "port": row.port or None,
            "outcome": row.outcome,
            "rtt": row.rtt,
            "responder": responder,
            "reply_ttl": row.reply_ttl,
            "icmp_type": row.icmp_type,
            "icmp_code": row.icmp_code,
            "errno": row.errno,
            "reason": reason,
            "time": row.time,
            "round": row.round,
        }

    def select(self, indices: Indices, outcomes: Iterable[Outcome | str]) -> Indices:
        """Those that ended in any of these outcomes."""
        mask, view = mask_of(outcomes), _native.View(self.table, indices)
        kept = sum(count for code, count in enumerate(view.count_outcomes()) if mask >> code & 1)
        return indices if kept == len(indices) else array("I", view.select(mask, kept))


class SingleRecords(RecordTable):
    """Of a single call. Counts need only the table, so the rest is made when it is read."""

    def __init__(self, call: _native.Call) -> None:
        self.table, self._call = call.table, call

    @functools.cached_property
    def spans(self) -> Spans:  # type: ignore[override]
        spans, target = Spans(), self._call.target
        spans.append(Span(target, self._call.form.protocol, Address.from_text(target)))
        return spans

    @functools.cached_property
    def counters(self) -> dict[str, Any]:  # type: ignore[override]
        return self._call.counters()

    @functools.cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._call.form.notes

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordTable, (self.table, self.spans, self.counters, self.notes)
