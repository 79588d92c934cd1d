"""The objects that follow an ICMP error's quote (RFC 4884), as (name, value) pairs.

An MPLS stack (RFC 4950) is ("mpls", labels). Any other object is ((class, type), bytes).
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .._public import public
from .._wire import checksum, read_icmp_objects
from .fields import Variable
from .values import as_bytes, as_list, number, packed_number, pieces, written_pairs

Pair = tuple[str | tuple[int, int], Any]
Extensions = Variable[tuple[Pair, ...], Iterable[Pair] | dict[Any, Any]]

_VERSION_2 = b"\x20\x00"
_MPLS_STACK = (1, 1)


@public("rawprobe.packet")
class MPLSLabel(NamedTuple):
    """An entry of a label stack. With `bottom` left out, it is set in the last entry."""

    label: int
    traffic_class: int = 0
    bottom: bool | None = None
    ttl: int = 1

    def __str__(self) -> str:
        return f"[label {self.label} class {self.traffic_class} ttl {self.ttl}]"


def _read_label(data: bytes) -> MPLSLabel:
    entry = int.from_bytes(data)
    return MPLSLabel(entry >> 12, entry >> 9 & 7, bool(entry >> 8 & 1), entry & 255)


def _write_label(given: object, is_last: bool) -> bytes:
    entry = given if isinstance(given, MPLSLabel) else MPLSLabel(number(given, 2**20 - 1))
    bottom = is_last if entry.bottom is None else bool(entry.bottom)
    high = number(entry.label, 2**20 - 1) << 4 | number(entry.traffic_class, 7) << 1 | bottom
    return high.to_bytes(3) + packed_number(entry.ttl, 1)


def _read(structure: bytes) -> tuple[Pair, ...]:
    return tuple(
        ("mpls", tuple(map(_read_label, pieces(value, 4))))
        if (class_number, kind) == _MPLS_STACK and not len(value) % 4
        else ((class_number, kind), value)
        for class_number, kind, value in read_icmp_objects(structure)
    )


def _write_object(name: object, value: object, _at: int) -> bytes:
    if name == "mpls":
        labels = as_list(value, "a list of labels")
        name = _MPLS_STACK
        value = b"".join(_write_label(x, n == len(labels)) for n, x in enumerate(labels, 1))
    kind = b"".join(packed_number(n, 1) for n in as_list(name, '"mpls" or (class, type)', 2))
    data = as_bytes(value)
    if len(data) > 65531:
        raise ValueError(f"is too long, at {len(data):,} bytes")
    return (4 + len(data)).to_bytes(2) + kind + data


def _write(extensions: object) -> bytes:
    objects = written_pairs(extensions, _write_object)
    # A checksum of 0 would say that none was sent.
    return objects and _VERSION_2 + (checksum(_VERSION_2 + objects) or 0xFFFF).to_bytes(2) + objects


def icmp_extensions() -> Extensions:
    return Variable(_read, _write, is_trailer=True)
