"""Writes probes as text with no Python for each.

A layout is asked for one line of each shape of probe, with marks in place of what varies. C then
fills in the marks for every probe of that shape.
"""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from .. import _native
from .._net.addresses import Address
from .outcome import Row
from .record_table import Indices, RecordTable


class Mark(str):
    """Text that no escaping changes, and too long to be the name of an interface."""

    __slots__ = ()


# In the order of rp_hole.
_HOLES = "target address responder port reply_ttl shortest fixed milliseconds cell_end time round"
_MARKS = [Mark(f"<what stands for {hole}>") for hole in _HOLES.split()]
_TARGET, _ADDRESS, _RESPONDER, _PORT, _REPLY_TTL = _MARKS[:5]
SHORTEST_SECONDS, FIXED_SECONDS, MILLISECONDS, CELL_END, _TIME, _ROUND = _MARKS[5:]
# Layouts tell IPv6 by its colons.
_ADDRESS6 = Mark("<what stands for:address>")
_HOLE_BYTES = {mark.encode(): bytes([hole]) for hole, mark in enumerate(_MARKS, _native.FIRST_HOLE)}
_HOLE_BYTES[_ADDRESS6.encode()] = _HOLE_BYTES[_ADDRESS.encode()]

Fields = dict[str, Any]


class Layout(NamedTuple):
    """`line` takes the members of a `Probe`, and whether its target is a host name."""

    line: Callable[[Fields, bool], str]
    escape_target: Callable[[str], str]
    rtt: Mark = SHORTEST_SECONDS


class LineWriter:
    def __init__(self, records: RecordTable, layout: Layout, names: Container[str] = ()) -> None:
        self._records = records
        self._layout = layout
        self._names = names
        self._patterns: dict[object, dict[int, bytes]] = {}

    def _describe_span(self, number: int) -> tuple[int, int, bytes | None, dict[int, bytes]]:
        first, last, target, zone, failure = self._records.spans.describe(number)
        escaped = self._layout.escape_target(target).encode(errors="surrogatepass")
        # What a line takes from its span, other than through marks and the shape.
        patterns = self._patterns.setdefault((target in self._names, zone, failure), {})
        return first, last, escaped if target else None, patterns

    def _make_pattern(self, values: tuple[Any, ...]) -> bytes:
        row = Row._make(values)

        def marked(address: Address) -> str:
            mark = _ADDRESS6 if address.family == 6 else _ADDRESS
            if address.value != int.from_bytes(row.address):
                mark = _RESPONDER
            return f"{mark}%{address.zone}" if address.zone else str(mark)

        fields = self._records.fields(row, marked)
        is_named = self._records.spans[row.span].target in self._names
        fields["target"] = str(_TARGET)
        numbers = {"port": _PORT, "reply_ttl": _REPLY_TTL, "time": _TIME, "round": _ROUND}
        for name, mark in {**numbers, "rtt": self._layout.rtt}.items():
            if fields[name] is not None:
                fields[name] = mark
        pattern = self._layout.line(fields, is_named).encode(errors="surrogatepass")
        for text, hole in _HOLE_BYTES.items():
            pattern = pattern.replace(text, hole)
        return pattern

    def write(self, indices: Indices) -> bytearray:
        rows = _native.View(self._records.table, indices)
        return _native.write_lines(rows, self._describe_span, self._make_pattern)
