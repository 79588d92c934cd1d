"""One member of many probes as a block of memory, which numpy and pandas take whole."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, Self

from .. import _native
from .._errors import OptionError
from .._text import plural, quoted
from .lines import CELL_END, Layout, LineWriter
from .record_table import Indices, RecordTable

# Formats of the `struct` module, in the order of rp_column.
_NUMBERS = {
    "port": "i",
    "rtt": "d",
    "reply_ttl": "h",
    "icmp_type": "h",
    "icmp_code": "h",
    "errno": "h",
    "outcome_code": "b",
    "family": "b",
    "address_high": "Q",
    "address_low": "Q",
    "time": "d",
    "round": "i",
}
_TEXTS = ("target", "address", "protocol", "outcome", "responder", "reason")
# Text is as wide as its longest value, and a name or a reason can be long.
USUAL = "address port outcome rtt responder reply_ttl icmp_type icmp_code errno time round"


class Column(_native.TypedBuffer):
    """A copy of one member of many probes, offered through the buffer protocol."""

    __slots__ = ("_data", "_format")

    def __init__(self, data: bytearray, format: str) -> None:
        self._data = data
        self._format = format

    def __getitem__(self, position: int) -> int | float | str:
        position = range(len(self))[position.__index__()]
        size = len(self._data) // len(self)
        item = memoryview(self._data)[position * size : (position + 1) * size]
        if self._format.endswith("w"):
            return "".join(map(chr, item.cast("I"))).rstrip("\0")
        number: int | float = item.cast(self._format)[0]  # type: ignore[call-overload]
        return number

    def __iter__(self) -> Iterator[int | float | str]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Without this, pandas would not look for a buffer. Whoever calls it has numpy."""
        numpy = import_module("numpy")
        return (numpy.array if copy else numpy.asarray)(self, dtype)

    def __reduce__(self) -> tuple[type[Self], tuple[bytearray, str]]:
        return type(self), (self._data, self._format)

    def __repr__(self) -> str:
        shown = [repr(self[position]) for position in range(min(len(self), 3))]
        values = ", ".join([*shown, "..."] if len(self) > 3 else shown)
        return f"<Column of {plural(len(self), 'value')}: [{values}]>"


def column(records: RecordTable, indices: Indices, name: str) -> Column:
    if name in _TEXTS:
        layout = Layout(lambda fields, _: f"{fields[name] or ''}{CELL_END}", str)
        cells = bytes(LineWriter(records, layout).write(indices))
        places, width = _native.widen_cells(cells, len(indices))
        return Column(places, f"{width}w")
    if name not in list(_NUMBERS):
        raise OptionError(
            f"{quoted(name)} is not a column; there are {', '.join([*_TEXTS, *_NUMBERS])}"
        )
    numbers = _native.View(records.table, indices).numbers(list(_NUMBERS).index(name))
    return Column(numbers, _NUMBERS[name])
