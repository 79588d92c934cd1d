"""The options of IPv4, IPv6 and TCP, as (name, value) pairs.

One with no name here, or with a size that its name does not allow, is (kind, bytes). What cannot
be read as options at all is ("raw", bytes), so no byte is lost.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .._text import quoted
from .._wire import read_option
from .fields import Variable
from .values import (
    address_text,
    as_bytes,
    as_list,
    number,
    packed_address,
    packed_number,
    pieces,
    written_pairs,
)

Pair = tuple[str | int, Any]
Options = Variable[tuple[Pair, ...], Iterable[Pair | str] | Mapping[Any, Any]]

_END_OF_LIST = 0
_MAX_IN_A_HEADER = 40
_MAX_IN_AN_EXTENSION = 2046


class _Value(NamedTuple):
    sizes: range
    read: Callable[[bytes], Any]
    write: Callable[[Any], bytes]


class _Kind(NamedTuple):
    number: int
    value: _Value
    # RFC 8200: it starts this far past a multiple of that many bytes.
    alignment: tuple[int, int] = (0, 1)


def _nothing(value: object) -> bytes:
    if value is not None:
        raise ValueError(f"takes no value, so give None, not {quoted(value)}")
    return b""


def _number_of(size: int) -> _Value:
    return _Value(range(size, size + 1), int.from_bytes, lambda value: packed_number(value, size))


def _read_two(data: bytes) -> tuple[int, int]:
    return int.from_bytes(data[:4]), int.from_bytes(data[4:])


def _write_two(value: object) -> bytes:
    return b"".join(packed_number(half, 4) for half in as_list(value, "two numbers", 2))


def _write_route(value: object) -> bytes:
    pointer, route = as_list(value, "a pointer and a list of addresses", 2)
    hops = as_list(route, "a pointer and a list of addresses")
    return packed_number(pointer, 1) + b"".join(packed_address(hop, 4) for hop in hops)


_NONE = _Value(range(1), lambda _: None, _nothing)
_BYTES = _Value(range(256), bytes, as_bytes)
_TWO_NUMBERS = _Value(range(8, 9), _read_two, _write_two)
_BLOCKS = _Value(
    range(0, 256, 8),
    lambda data: tuple(map(_read_two, pieces(data, 8))),
    lambda blocks: b"".join(map(_write_two, as_list(blocks, "a list of (left, right) edges"))),
)
_ROUTE = _Value(
    range(1, 256, 4),
    lambda data: (data[0], tuple(map(address_text, pieces(data[1:], 4)))),
    _write_route,
)
_IPV6_ADDRESS = _Value(range(16, 17), address_text, lambda value: packed_address(value, 16))


def _ipv6_padding(size: int) -> bytes:
    return bytes(size) if size < 2 else bytes([1, size - 2]) + bytes(size - 2)


class _Dialect:
    def __init__(self, *, is_ipv6: bool = False, **kinds: _Kind) -> None:
        self.is_ipv6 = is_ipv6
        lone_bytes = ["pad1"] if is_ipv6 else ["eol", "nop"]
        self.lone_bytes = len(lone_bytes)
        self.kinds = {name: _Kind(kind, _NONE) for kind, name in enumerate(lone_bytes)} | kinds
        self.names = {kind.number: name for name, kind in self.kinds.items()}

    def field(self) -> Options:
        return Variable(self.read, partial(written_pairs, write=self._write_one), self.pad)

    def read(self, data: bytes) -> tuple[Pair, ...]:
        pairs: list[Pair] = []
        at = 0
        while found := read_option(data, at, self.is_ipv6):
            kind, value, size = found
            at += size
            known = self.kinds.get(self.names.get(kind, ""))
            is_named = known and len(value) in known.value.sizes
            pairs.append(
                (self.names[kind], known.value.read(value)) if known and is_named else (kind, value)
            )
            if kind == _END_OF_LIST and not self.is_ipv6:
                at = len(data) if data[at:] == bytes(-at % 4) else at
                break
        return (*pairs, ("raw", data[at:])) if data[at:] else tuple(pairs)

    def _write_one(self, name: object, value: object, at: int) -> bytes:
        if name == "raw":
            return as_bytes(value)
        if not isinstance(name, str):
            code = number(name, 255)
            kind = _Kind(code, _BYTES if code >= self.lone_bytes else _NONE)
        elif name in self.kinds:
            kind = self.kinds[name]
        else:
            raise ValueError(f"is not known: give its number, or one of {', '.join(self.kinds)}")
        data = kind.value.write(value)
        if kind.number < self.lone_bytes:
            return bytes([kind.number])
        length = len(data) if self.is_ipv6 else len(data) + 2
        if length > 255:
            raise ValueError(f"is too long, at {len(data):,} bytes")
        past, multiple = kind.alignment
        return _ipv6_padding((past - 2 - at) % multiple) + bytes([kind.number, length]) + data

    def pad(self, data: bytes) -> bytes:
        most = _MAX_IN_AN_EXTENSION if self.is_ipv6 else _MAX_IN_A_HEADER
        if len(data) > most:
            raise ValueError(f"take {len(data):,} bytes, and the header has room for {most:,}")
        if self.is_ipv6:
            return data + _ipv6_padding((6 - len(data)) % 8)
        return data + bytes(-len(data) % 4)


ipv4_options = _Dialect(
    record_route=_Kind(7, _ROUTE),
    timestamp=_Kind(68, _BYTES),
    loose_source_route=_Kind(131, _ROUTE),
    strict_source_route=_Kind(137, _ROUTE),
    router_alert=_Kind(148, _number_of(2)),
).field
ipv6_options = _Dialect(
    is_ipv6=True,
    padn=_Kind(1, _BYTES),
    router_alert=_Kind(5, _number_of(2), (0, 2)),
    jumbo=_Kind(194, _number_of(4), (2, 4)),
    home_address=_Kind(201, _IPV6_ADDRESS, (6, 8)),
).field
tcp_options = _Dialect(
    mss=_Kind(2, _number_of(2)),
    window_scale=_Kind(3, _number_of(1)),
    sack_permitted=_Kind(4, _NONE),
    sack=_Kind(5, _BLOCKS),
    timestamps=_Kind(8, _TWO_NUMBERS),
).field
