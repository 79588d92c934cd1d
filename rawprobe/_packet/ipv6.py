"""IPv6 and its extension headers (RFC 8200), each of which is a layer."""

from collections.abc import Callable, Iterable, Iterator

from .fields import AddressField, Data, Derived, Flag, Number, Plain, Size, Variable
from .ipv4 import fragment_words
from .layer import Layer
from .options import Options, ipv6_options
from .values import GivenAddress, address_text, as_list, packed_address, pieces

_NO_NEXT_HEADER = 59
_SEGMENT_ROUTE = 4
_ROUTES_OF_WHOLE_ADDRESSES = (0, 2, _SEGMENT_ROUTE)

_Length = Size[int, int | None]


def _next_header(byte: int = 0) -> Derived:
    return Plain(byte, 8, default=_NO_NEXT_HEADER, derived="next")


def _header_length(unit: int = 8) -> _Length:
    return Size(1, 8, unit=unit, least=8, derived="header_length")


def _in_units_of(unit: int) -> Callable[[bytes], bytes]:
    def pad(data: bytes) -> bytes:
        if len(data) > 255 * unit:
            raise ValueError(f"has {len(data):,} bytes, and there is room for {255 * unit:,}")
        return data + bytes(-len(data) % unit)

    return pad


class _Chained(Layer):
    """A header that names the next one."""

    __slots__ = ()

    def _brief(self) -> Iterator[str]:
        next_header = getattr(self, "next_header", None)
        if self.inner is None and next_header != _NO_NEXT_HEADER:
            yield f"next header {next_header}"


class IPv6(_Chained, protocol=41, size=40):
    """An IPv6 header."""

    __slots__ = ()
    _essential = ("src", "dst")

    version: Number = Plain(0, 4, default=6)
    traffic_class: Number = Plain(0, 8, bit=4)
    flow_label: Number = Plain(1, 20, bit=4)
    payload_length: Derived = Plain(4, 16, derived="length")
    next_header: Derived = _next_header(6)
    hop_limit: Number = Plain(7, 8, default=64)
    src: AddressField = AddressField(8, 128)
    dst: AddressField = AddressField(24, 128)
    padding: Data = Variable(is_trailer=True)

    def _stated_length(self) -> int:
        return len(self.header) + self.payload_length

    def _brief(self) -> Iterator[str]:
        yield f"{self.src} > {self.dst} hop limit {self.hop_limit}"
        yield from super()._brief()


class IPv6HopByHop(_Chained, protocol=0, size=2):
    """Options for every router on the way. They are aligned and padded as RFC 8200 asks."""

    __slots__ = ()

    next_header: Derived = _next_header()
    header_length: _Length = _header_length()
    options: Options = ipv6_options()


class IPv6DestinationOptions(_Chained, protocol=60, size=2):
    """Options for the destination. A home address is the source that checksums cover."""

    __slots__ = ()

    next_header: Derived = _next_header()
    header_length: _Length = _header_length()
    options: Options = ipv6_options()


def _read_addresses(data: bytes) -> tuple[str, ...]:
    return tuple(address_text(piece) for piece in pieces(data, 16) if len(piece) == 16)


def _write_addresses(value: object) -> bytes:
    return b"".join(packed_address(item, 16) for item in as_list(value, "a list of addresses"))


class IPv6Routing(_Chained, protocol=43, size=8):
    """A routing header. `addresses` and `data` are two views of what follows its first 8 bytes.

    While segments are left, checksums cover the final destination.
    """

    __slots__ = ()
    _essential = ("type",)

    next_header: Derived = _next_header()
    header_length: _Length = _header_length()
    type: Number = Plain(2, 8)
    segments_left: Derived = Plain(3, 8, derived="segments_left")
    type_data: Number = Plain(4, 32)
    last_entry: Derived = Plain(4, 8, derived="last_entry")
    addresses: Variable[tuple[str, ...], Iterable[GivenAddress]] = Variable(
        _read_addresses, _write_addresses, _in_units_of(8)
    )
    data: Data = Variable(pad=_in_units_of(8))

    def _shown(self) -> list[str]:
        is_listed = self.type in _ROUTES_OF_WHOLE_ADDRESSES and not len(self.data) % 16
        hidden = ["data" if is_listed else "addresses"]
        hidden += [] if self.type == _SEGMENT_ROUTE else ["last_entry"]
        return [name for name in super()._shown() if name not in hidden]

    def _brief(self) -> Iterator[str]:
        yield f"type {self.type} segments left {self.segments_left}"
        yield from super()._brief()


class IPv6Fragment(_Chained, protocol=44, size=8):
    """A fragment header. The offset is in bytes."""

    __slots__ = ()

    next_header: Derived = _next_header()
    reserved: Number = Plain(1, 8)
    fragment_offset: Size[int, int] = Size(2, 13, unit=8)
    reserved_flags: Number = Plain(3, 2, bit=5)
    more_fragments: Flag = Flag(3, 1, bit=7)
    id: Number = Plain(4, 32)

    def _brief(self) -> Iterator[str]:
        yield fragment_words(self.id, self.fragment_offset, self.more_fragments)
        yield from super()._brief()


class IPv6Authentication(_Chained, protocol=51, size=8):
    """An authentication header (RFC 4302). `data` is its sequence number and integrity value."""

    __slots__ = ()

    next_header: Derived = _next_header()
    header_length: _Length = _header_length(4)
    reserved: Number = Plain(2, 16)
    spi: Number = Plain(4, 32)
    data: Data = Variable(pad=_in_units_of(4))

    def _brief(self) -> Iterator[str]:
        yield f"spi {self.spi:#x}"
        yield from super()._brief()
