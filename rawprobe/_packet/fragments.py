"""Splitting a packet to fit a link, and putting the pieces together again."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from .._text import quoted
from .._wire import read_option
from .errors import PacketError
from .ipv4 import IPv4
from .ipv6 import IPv6, IPv6DestinationOptions, IPv6Fragment, IPv6HopByHop, IPv6Routing
from .layer import Layer
from .parsing import parse
from .values import number

_IP = TypeVar("_IP", bound=IPv4 | IPv6)

_UNIT = 8
_COPIED_TO_FRAGMENTS = 0x80


class _Piece(NamedTuple):
    offset: int
    is_last: bool
    data: bytes
    # What the fragments of one packet share.
    key: tuple[object, ...]
    # The headers of the whole packet, if this is its first fragment.
    headers: list[Layer]


def _whole_ip(packet: object) -> None:
    if not isinstance(packet, IPv4 | IPv6):
        raise TypeError(f"a fragment or its packet starts with IPv4 or IPv6, not {quoted(packet)}")
    if packet._stated_length() > len(packet):
        raise PacketError(f"the packet is not whole: {packet.problem}")


def _joined(headers: list[Layer], payload: bytes) -> Any:
    """Parsed afresh, so that what the payload holds is seen."""
    lengths = {"length": None, "checksum": None} if isinstance(headers[0], IPv4) else {}
    packet = headers[0]._alone({"padding": b"", **(lengths or {"payload_length": None})})
    for header in headers[1:]:
        packet /= header._alone({})
    return parse(packet / payload)


def _copied_options(packet: IPv4) -> bytes:
    options, kept, at = packet.header[len(IPv4._form.fixed) :], b"", 0
    while (found := read_option(options, at, False)) and found[0]:
        kind, _, size = found
        kept += options[at : at + size] if kind & _COPIED_TO_FRAGMENTS else b""
        at += size
    return kept


def _unfragmentable(packet: IPv6) -> list[Layer]:
    """The headers that routers read, which each fragment repeats."""
    count = 1
    for index, layer in enumerate(packet.layers[1:], 2):
        if not isinstance(layer, IPv6HopByHop | IPv6Routing | IPv6DestinationOptions):
            break
        count = count if isinstance(layer, IPv6DestinationOptions) else index
    return list(packet.layers[:count])


def _before_fragment_header(packet: IPv6) -> list[Layer] | None:
    for index, layer in enumerate(packet.layers[1:], 1):
        if isinstance(layer, IPv6Fragment):
            return list(packet.layers[:index])
        if not isinstance(layer, IPv6HopByHop | IPv6Routing | IPv6DestinationOptions):
            break
    return None


def _headers_at(packet: IPv4 | IPv6, offset: int, has_more: bool, id: int | None) -> list[Layer]:
    if isinstance(packet, IPv4):
        changes = {
            "id": packet.id if id is None else id,
            "fragment_offset": packet.fragment_offset + offset,
            "more_fragments": has_more or packet.more_fragments,
        }
        later = {"options": _copied_options(packet), "header_length": None} if offset else {}
        return [packet._alone(changes | later)]
    *outer, last = _unfragmentable(packet)
    marker = IPv6Fragment(
        next_header=getattr(last, "next_header", None),
        fragment_offset=offset,
        more_fragments=has_more,
        id=1 if id is None else id,
    )
    return [*outer, last._alone({"next_header": None}), marker]


def fragment(packet: _IP, mtu: int, *, id: int | None = None) -> list[_IP]:
    """Fragments of at most `mtu` bytes each, or the packet alone if it fits.

    `id` marks them as one packet's: by default the IPv4 header's own, and 1 in IPv6.
    """
    _whole_ip(packet)
    try:
        mtu = number(mtu, 2**32 - 1)
    except ValueError as problem:
        raise PacketError(f"the MTU {problem}") from None
    packet = packet.replace(padding=b"")  # type: ignore[assignment]
    if len(packet) <= mtu:
        return [packet]
    if isinstance(packet, IPv4) and packet.dont_fragment:
        raise PacketError(f"the packet has {len(packet):,} bytes and dont_fragment is set")
    if isinstance(packet, IPv6) and _before_fragment_header(packet):
        raise PacketError("an IPv6 fragment cannot be fragmented again")
    data = (_unfragmentable(packet)[-1] if isinstance(packet, IPv6) else packet).payload
    fragments: list[_IP] = []
    at = 0
    while at < len(data) or not fragments:
        overhead = sum(len(layer.header) for layer in _headers_at(packet, at, True, id))
        if mtu < overhead + _UNIT:
            raise PacketError(f"an MTU of {mtu} is too small: it takes {overhead + _UNIT}")
        has_more = len(data) - at > mtu - overhead
        size = (mtu - overhead) // _UNIT * _UNIT if has_more else len(data) - at
        fragments.append(_joined(_headers_at(packet, at, has_more, id), data[at : at + size]))
        at += size
    return fragments


def _piece_of(packet: IPv4 | IPv6) -> _Piece:
    _whole_ip(packet)
    if isinstance(packet, IPv4):
        whole = packet._alone({"more_fragments": False})
        key = (packet.src, packet.dst, packet.id, packet.protocol)
        return _Piece(
            packet.fragment_offset, not packet.more_fragments, packet.payload, key, [whole]
        )
    before = _before_fragment_header(packet)
    if before is None:
        return _Piece(0, True, packet.payload, (packet.src, packet.dst, None, None), [packet])
    marker = packet[IPv6Fragment]
    headers = [*before[:-1], before[-1]._alone({"next_header": marker.next_header})]
    key = (packet.src, packet.dst, marker.id, 0)
    return _Piece(marker.fragment_offset, not marker.more_fragments, marker.payload, key, headers)


def reassemble(fragments: Iterable[_IP]) -> _IP:
    """The packet that these fragments make up, in whatever order they come.

    Repeats are ignored. A gap, an overlap or a fragment of another packet raises PacketError.
    """
    unique = {piece[:4]: piece for piece in map(_piece_of, fragments)}
    pieces = sorted(unique.values(), key=lambda piece: piece[:2])
    if not pieces:
        raise PacketError("there are no fragments to reassemble")
    if any(piece.key != pieces[0].key for piece in pieces):
        raise PacketError("the fragments belong to different packets")
    at = 0
    for piece in pieces:
        if piece.offset > at:
            raise PacketError(f"bytes {at:,} to {piece.offset - 1:,} are in no fragment")
        if piece.offset < at:
            raise PacketError(f"the fragments overlap at byte {piece.offset:,}")
        at += len(piece.data)
        if piece.is_last != (piece is pieces[-1]):
            problem = "more fragments follow the last" if piece.is_last else "the last is missing"
            raise PacketError(f"the fragments reach byte {at:,}, and {problem}")
    packet: _IP = _joined(pieces[0].headers, b"".join(piece.data for piece in pieces))
    return packet
